//! Moving between stacks.
//!
//! A suspended goroutine is a [`Frame`] at the tip of its stack. Callee-saved
//! registers suffice because suspending is a call; [`super::stop`] saves the rest
//! first when it is not. Preemption is off throughout, and the count passes from
//! the side that leaves to the side that resumes.

use super::core_local::{CORES, CoreLocal};
use core::arch::{asm, naked_asm};
use core::mem::{ManuallyDrop, offset_of};
use core::ptr::NonNull;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

/// What a suspended stack holds, from the saved `rsp` upward.
#[repr(C)]
pub struct Frame {
    /// For dumps. Resuming steps over it.
    pub suspended_at: u64,
    guard: usize,
    r15: usize,
    r14: usize,
    r13: usize,
    r12: usize,
    pub(super) rbx: usize,
    rbp: usize,
    return_address: usize,
}

impl Frame {
    /// The call that suspended it.
    pub fn position(&self) -> Position {
        Position { pc: self.return_address - 1, frame_pointer: self.rbp }
    }
}

macro_rules! push_frame {
    () => {
        "push rbp; push rbx; push r12; push r13; push r14; push r15
         push qword ptr gs:[{guard}]; push qword ptr gs:[{time}]"
    };
}

macro_rules! pop_frame {
    () => {
        "pop qword ptr gs:[{guard}]; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret"
    };
}

/// The sole right to resume a suspended stack.
#[repr(transparent)]
pub struct Context(NonNull<Frame>);

/// An instruction and the frame pointer that goes with it: where a backtrace begins.
#[derive(Clone, Copy)]
pub struct Position {
    pub pc: usize,
    pub frame_pointer: usize,
}

impl Position {
    /// The caller's own.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, frame_pointer);
        // SAFETY: only reads two registers.
        unsafe {
            asm!("lea {}, [rip]", "mov {}, rbp", out(reg) pc, out(reg) frame_pointer, options(nostack));
        }
        Self { pc, frame_pointer }
    }
}

impl Context {
    /// A context that calls `entry(top)` on an empty stack.
    ///
    /// # Safety
    /// `top` is aligned to 16 and ends a stack that nothing else uses.
    #[inline]
    pub unsafe fn new(
        top: NonNull<u8>,
        guard: usize,
        entry: unsafe extern "sysv64" fn(NonNull<u8>) -> !,
    ) -> Self {
        // SAFETY: the frame lies inside the caller's stack. `call_entry` reads only
        // the registers written here.
        unsafe {
            let frame = top.cast::<Frame>().sub(1);
            (*frame.as_ptr()).guard = guard;
            (*frame.as_ptr()).rbx = entry as usize;
            (*frame.as_ptr()).return_address = call_entry as *const () as usize;
            Self(frame)
        }
    }

    /// # Safety
    /// `frame` came from [`switch`] or from a context that was given up, and is used once.
    pub unsafe fn from_raw(frame: NonNull<Frame>) -> Self {
        Self(frame)
    }

    /// What it saved, which stays there until it is resumed.
    pub fn frame(&self) -> *mut Frame {
        self.0.as_ptr()
    }

    /// The lowest address in use.
    pub fn stack_pointer(&self) -> usize {
        self.0.addr().get()
    }

    /// The call that suspended it.
    pub fn position(&self) -> Position {
        // SAFETY: the frame stays put until it is resumed, which consumes `self`.
        unsafe { self.0.as_ref() }.position()
    }

    /// Records that the stack has grown while suspended.
    pub fn set_guard(&mut self, guard: usize) {
        // SAFETY: as in `position`.
        unsafe { (*self.0.as_ptr()).guard = guard };
    }
}

/// The outermost frame of every goroutine.
#[unsafe(naked)]
unsafe extern "sysv64" fn call_entry() -> ! {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "xor ebp, ebp",
        "mov rdi, rsp",
        "call rbx",
        "ud2",
        ".cfi_endproc"
    )
}

/// Suspends this stack and resumes `next`. The store to `save` is the last use of
/// this stack, so whoever sees it may resume it at once.
///
/// # Safety
/// The caller holds exactly one preemption count.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn switch(save: &AtomicPtr<Frame>, next: Context) {
    naked_asm!(
        push_frame!(),
        "mov [rdi], rsp",
        "lea rsp, [rsi + 8]",
        pop_frame!(),
        time = const offset_of!(CoreLocal, coarse_time),
        guard = const offset_of!(CoreLocal, guard),
    )
}

/// Abandons this stack and resumes `next`.
///
/// # Safety
/// As for [`switch`], and nothing on this stack is needed again.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn resume(next: Context) -> ! {
    naked_asm!("lea rsp, [rdi + 8]", pop_frame!(), guard = const offset_of!(CoreLocal, guard))
}

/// Suspends this stack and calls `then` at the top of the system stack.
///
/// # Safety
/// As for [`switch`], and no frame on the system stack is needed again.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn suspend(
    argument: usize,
    then: unsafe extern "sysv64" fn(argument: usize, suspended: Context) -> !,
) {
    naked_asm!(
        ".cfi_startproc",
        // The outermost frame of the system stack, where a debugger's backtrace ends.
        ".cfi_undefined rip",
        push_frame!(),
        "mov rax, rsi",
        "mov rsi, rsp",
        "mov rsp, gs:[{system_stack}]",
        "xor ebp, ebp",
        "call rax",
        ".cfi_endproc",
        time = const offset_of!(CoreLocal, coarse_time),
        guard = const offset_of!(CoreLocal, guard),
        system_stack = const offset_of!(CoreLocal, system_stack),
    )
}

/// Names the stack that [`suspend`] and [`on_system_stack`] move to on `core`.
///
/// # Safety
/// `top` ends a permanent stack in the upper half, which only that core uses.
pub unsafe fn set_system_stack(core: usize, top: usize) {
    CORES[core].system_stack.store(top, Relaxed);
}

/// Whether `address` can belong to a system or interrupt stack.
pub fn is_system_address(address: usize) -> bool {
    address.cast_signed() < 0
}

/// Calls `work` on a stack that neither grows nor faults: the system stack, unless
/// the caller is on such a stack already.
///
/// # Safety
/// Preemption is off, and `work` does not suspend.
pub unsafe fn on_system_stack<F: FnOnce() -> T, T>(work: F) -> T {
    union Exchange<F, T> {
        work: ManuallyDrop<F>,
        result: ManuallyDrop<T>,
    }

    unsafe extern "sysv64" fn run<F: FnOnce() -> T, T>(exchange: *mut ()) {
        // SAFETY: the only caller passes its own `Exchange`, holding `work`.
        let exchange = unsafe { &mut *exchange.cast::<Exchange<F, T>>() };
        // SAFETY: as above, and `work` is taken once.
        exchange.result = ManuallyDrop::new(unsafe { ManuallyDrop::take(&mut exchange.work) }());
    }

    let mut exchange = Exchange::<F, T> { work: ManuallyDrop::new(work) };
    // SAFETY: the system stack holds no live frame while a goroutine's stack is in
    // use, and `run` returns only after writing `result`.
    unsafe {
        call_on_system_stack((&raw mut exchange).cast(), run::<F, T>);
        ManuallyDrop::into_inner(exchange.result)
    }
}

#[unsafe(naked)]
unsafe extern "sysv64" fn call_on_system_stack(
    argument: *mut (),
    function: unsafe extern "sysv64" fn(*mut ()),
) {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        "test rsp, rsp",
        "cmovns rsp, gs:[{system_stack}]",
        "call rsi",
        "leave",
        "ret",
        system_stack = const offset_of!(CoreLocal, system_stack),
    )
}
