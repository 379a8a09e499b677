//! The three ways in which a goroutine stops without having called the scheduler.
//!
//! The code that stops expects every register to survive, so all three save
//! everything, enter the scheduler, and restore it on whichever core resumes.
//! Being assembly, they hold no safe points. The goroutine's stack becomes:
//!
//! ```text
//! where to carry on        pushed by the call, or by the IPI handler
//! rbp                      <- rbp, so that backtraces pass through
//! flags, rdi
//! return address           into the stub
//! rax rcx rdx rsi r8-r11 rbx
//! context::Frame           whose rbx is the area that holds the vector state
//! ```

use super::context::{self, Context, Position};
use super::core_local::{CoreLocal, NOTHING_DEFERRED, POISON_BIT};
use super::vector_state;
use core::arch::naked_asm;
use core::mem::offset_of;
use x86_64::registers::rflags::RFlags;

/// The most that stopping pushes on the goroutine's stack.
pub const STACK_NEEDED: usize = 256;

/// How much of a stopped goroutine's stack holds its general registers, as drawn above.
pub const SAVED_REGISTERS_SIZE: usize = size_of::<context::Frame>() + 11 * size_of::<usize>();

/// How far a stack's guard lies above its lowest mapped byte.
pub const GUARD_MARGIN: usize = 512;

/// How a goroutine came to stop.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub enum Cause {
    /// A prologue check failed: the stack is short, or the guard was poisoned.
    Prologue,
    /// The IPI handler injected [`async_preempt`].
    Signal,
    /// It let go of the lock under which a request had been refused.
    Deferred,
}

unsafe extern "sysv64" {
    /// Runs on the system stack, and is given a [`Cause`].
    fn gokern_goroutine_stopped(cause: usize, context: Context) -> !;
    static gokern_stop_resumes: u8;
}

/// Whether `position` is that of a goroutine stopped in one of these ways. Its caller's
/// address is then where it carries on, not the end of a call.
pub fn is_stopped_at(position: Position) -> bool {
    position.pc + 1 == (&raw const gokern_stop_resumes).addr()
}

/// The save area with the vector state of the goroutine that pushed `frame`, if it is stopped in
/// one of these ways.
pub fn get_save_area(frame: &context::Frame) -> Option<usize> {
    is_stopped_at(frame.position()).then_some(frame.rbx)
}

/// Defines a stub. `$check` may jump to label 8 to return at once.
macro_rules! stub {
    ($(#[$attribute:meta])* $name:ident, $cause:expr, [$($check:literal,)*] $($operands:tt)*) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        pub unsafe extern "sysv64" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                // The address below is where to resume, not the end of a call.
                ".cfi_signal_frame",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "pushfq",
                $($check,)*
                "push rdi",
                "mov edi, {cause}",
                "call {save_and_suspend}",
                "pop rdi",
                "8:",
                "popfq",
                "pop rbp",
                ".cfi_def_cfa rsp, 8",
                "ret",
                ".cfi_endproc",
                cause = const $cause as usize,
                save_and_suspend = sym save_and_suspend,
                $($operands)*
            )
        }
    };
}

stub! {
    /// What the IPI handler makes a goroutine call.
    async_preempt, Cause::Signal, []
}

stub! {
    /// What the last `PreemptOff` token calls when a request was deferred.
    deferred_preempt, Cause::Deferred, [
        "test dword ptr [rsp], {interrupts_enabled}",
        "jz 8f",
    ]
    interrupts_enabled = const RFlags::INTERRUPT_FLAG.bits(),
}

stub! {
    /// What a failed prologue check calls. It returns into the check.
    ///
    /// With preemption off or interrupts masked it must not stop. It then trades
    /// poison for a deferred request, or touches the stack so that the page-fault
    /// handler grows it. Either way the check passes next time.
    #[unsafe(export_name = "gokern_morestack")]
    morestack, Cause::Prologue, [
        "test dword ptr [rsp], {interrupts_enabled}",
        "jz 2f",
        "test dword ptr gs:[{preemption}], {count}",
        "jz 4f",
        "2:",
        "lock btr qword ptr gs:[{guard}], {poison_bit}",
        "jnc 3f",
        "and dword ptr gs:[{preemption}], {count}",
        "jmp 8f",
        "3:",
        "test byte ptr [rsp - {guard_margin}], 0",
        "jmp 8f",
        "4:",
    ]
    interrupts_enabled = const RFlags::INTERRUPT_FLAG.bits(),
    preemption = const offset_of!(CoreLocal, preemption),
    count = const !NOTHING_DEFERRED,
    guard = const offset_of!(CoreLocal, guard),
    poison_bit = const POISON_BIT,
    guard_margin = const GUARD_MARGIN,
}

/// Saves what a call may clobber and suspends, with the [`Cause`] in `rdi`. The
/// scheduler leaves a spare area on every core that runs a goroutine.
#[unsafe(naked)]
unsafe extern "sysv64" fn save_and_suspend() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa rbp, -16",
        "inc dword ptr gs:[{preemption}]",
        "push rax; push rcx; push rdx; push rsi; push r8; push r9; push r10; push r11; push rbx",
        "cld",
        "mov rbx, gs:[{spare_areas}]",
        "mov rax, [rbx]",
        "mov gs:[{spare_areas}], rax",
        vector_state::transfer!("save"),
        "call {reset}",
        "mov rsi, offset {stopped}",
        "call {suspend}",
        ".global gokern_stop_resumes",
        "gokern_stop_resumes:",
        // Perhaps on another core now, which inherits the area.
        vector_state::transfer!("rstor"),
        "mov rax, gs:[{spare_areas}]",
        "mov [rbx], rax",
        "mov gs:[{spare_areas}], rbx",
        "pop rbx; pop r11; pop r10; pop r9; pop r8; pop rsi; pop rdx; pop rcx; pop rax",
        "dec dword ptr gs:[{preemption}]",
        "ret",
        ".cfi_endproc",
        preemption = const offset_of!(CoreLocal, preemption),
        spare_areas = const offset_of!(CoreLocal, spare_areas),
        components = sym vector_state::COMPONENTS,
        reset = sym vector_state::reset,
        stopped = sym gokern_goroutine_stopped,
        suspend = sym context::suspend,
    )
}

/// Wraps lines of `asm!` text so that no goroutine is preempted inside them.
///
/// The link step adds the range to the safe-point table, wherever it is inlined.
/// An IPI that lands there is refused, and sysmon tries again.
///
/// ```
/// # use gokern::unsafe_range;
/// // SAFETY: the instructions have no effect.
/// unsafe { core::arch::asm!(unsafe_range!("nop", "nop")) };
/// ```
#[macro_export]
macro_rules! unsafe_range {
    ($($line:expr),+ $(,)?) => {
        concat!(
            "777702:\n",
            $($line, "\n",)+
            "777703:\n",
            ".pushsection .gokern.unsafe_ranges, \"\", @progbits\n",
            ".quad 777702b, 777703b\n",
            ".popsection\n",
        )
    };
}
