//! Following frame pointers, and finding the callers that their chain leaves out.

use crate::arch::context::Position;
use crate::arch::traps::TrapFrame;
use crate::arch::{paging, stop};
use crate::machine::program;
use bytemuck::AnyBitPattern;
use gokern_abi::{image_offset, prologue};

/// More than the largest stack holds. It ends a chain that loops between two stacks.
const MOST_FRAMES: usize = 1 << 27;
/// A frame starts with its caller's frame pointer, and then the return address.
const LINK_SIZE: usize = 2 * size_of::<usize>();

/// The innermost point of a stack.
#[derive(Clone, Copy)]
pub struct Tip {
    position: Position,
    /// Known if an interrupt found it, which can be before a function has its frame.
    stack_pointer: Option<usize>,
}

impl From<Position> for Tip {
    fn from(position: Position) -> Self {
        Self { position, stack_pointer: None }
    }
}

impl From<&TrapFrame> for Tip {
    fn from(frame: &TrapFrame) -> Self {
        Self { position: frame.position(), stack_pointer: Some(frame.stack_pointer) }
    }
}

impl Tip {
    /// An address inside each active instruction, innermost first.
    pub fn addresses(self) -> impl Iterator<Item = usize> {
        self.walk(read)
    }

    /// [`Self::addresses`], for a stack that only `word` can read.
    pub(super) fn walk(
        self,
        word: impl Fn(usize) -> Option<usize> + Copy,
    ) -> impl Iterator<Item = usize> {
        let caller = move |callee: &Position| {
            let frame_pointer = word(callee.frame_pointer)?;
            let pc = word(callee.frame_pointer.wrapping_add(8))?;
            // Frames only rise within a stack. System stacks lie above goroutines'.
            let changes_stack = (callee.frame_pointer ^ frame_pointer).cast_signed() < 0;
            let rises = frame_pointer > callee.frame_pointer || changes_stack;
            Some(Position { pc, frame_pointer: if rises { frame_pointer } else { 0 } })
        };
        // The caller of a function without a frame is not in the chain.
        let unchained = |pc, stack_pointer: usize| {
            let caller = match return_address_offset(pc) {
                Some(offset) => word(stack_pointer.wrapping_add(offset)),
                None => word(stack_pointer).filter(|&top| follows_call_to(top, pc)),
            };
            Some(caller?.wrapping_sub(1))
        };
        let tip = self.position;
        let mut callers = core::iter::successors(caller(&tip), caller).take(MOST_FRAMES);
        let from_tip =
            self.stack_pointer.and_then(|stack_pointer| unchained(tip.pc, stack_pointer));
        let from_first_link = callers.next().map(|Position { pc, .. }| {
            // If the tip is in one of `stop`'s stubs, this is where the goroutine carries on.
            if stop::is_stopped_at(tip) || read(pc) == Some(prologue::CHECK) {
                [Some(pc), unchained(pc, tip.frame_pointer + LINK_SIZE)]
            } else {
                [Some(pc.wrapping_sub(1)), None]
            }
        });
        let innermost = [[Some(tip.pc), from_tip], from_first_link.unwrap_or_default()];
        innermost.into_iter().flatten().flatten().chain(callers.map(|it| it.pc.wrapping_sub(1)))
    }
}

/// How far above `rsp` the return address is, if `pc` is at a function's entry or exit.
fn return_address_offset(pc: usize) -> Option<usize> {
    const PUSH_RBP: u8 = 0x55;
    const RET: u8 = 0xc3;
    match read(pc)? {
        prologue::CHECK | prologue::NO_CHECK | [PUSH_RBP | RET, ..] => Some(0),
        code if code.starts_with(&prologue::CHECK[prologue::BRANCH_OFFSET..])
            && code[2] == PUSH_RBP =>
        {
            Some(0)
        }
        // mov rbp, rsp
        [0x48, 0x89, 0xe5, ..] => Some(8),
        _ => None,
    }
}

/// Whether `address` is just after a direct call to the function that holds `pc`. This
/// finds the caller on the paths where the compiler has put off making a frame.
fn follows_call_to(address: usize, pc: usize) -> bool {
    const CALL: u8 = 0xe8;
    let function = |pc: usize| program::bundle().symbols.function(pc as u64);
    let code = image_offset(address as u64).and_then(|_| read::<[u8; 5]>(address - 5));
    let Some([CALL, distance @ ..]) = code else { return false };
    function(address.wrapping_add_signed(i32::from_le_bytes(distance) as isize)) == function(pc)
}

fn read<T: AnyBitPattern>(address: usize) -> Option<T> {
    let last = address.checked_add(size_of::<T>() - 1)?;
    // SAFETY: both ends are mapped, and any bytes will do.
    (paging::is_mapped(address) && paging::is_mapped(last))
        .then(|| unsafe { (address as *const T).read_unaligned() })
}
