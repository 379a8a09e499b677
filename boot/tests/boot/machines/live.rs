//! The live view, on a PC's screen and on a serial line alone.

use super::pc::{Firmware, Pc, poll};
use super::screen::SMALL;
use super::stick::Stick;
use crate::harness::{Running, gokern};

const SIGNAL: [u8; 3] = [0xff, 0x94, 0x30];
const OVERDUE: [u8; 3] = [0x9c, 0x2f, 0x36];

#[test]
fn the_screen_follows_a_hang_on_one_core_and_gives_way_to_a_dump() {
    let mut pc = Pc::boot(&Stick::new(&["live"]), Firmware::Bios, "-smp 1");
    let until = |pc: &mut Pc, colour, is_enough: fn(usize) -> bool| {
        poll(|| match pc.monitor.picture().count(colour) {
            count if is_enough(count) => Ok(()),
            count => Err(format!("{count} pixels of {colour:x?}")),
        });
    };
    pc.qemu.wait_for("live: Sleepers");
    pc.monitor.press("s");
    // The legend has some of each colour.
    until(&mut pc, SIGNAL, |count| count > 600);
    pc.monitor.press("a");
    until(&mut pc, OVERDUE, |count| count > 40_000);
    until(&mut pc, SIGNAL, |count| count < 200);
    pc.monitor.press("ctrl-backslash");
    pc.qemu.wait_for("asyncpreemptoff=1, and no prologue check");
    pc.monitor.read_screen(SMALL, "SIGQUIT: quit");
}

#[test]
fn without_a_screen_it_prints_and_its_keys_end_a_hang() {
    let mut running = Running::start(&mut gokern(["run", "live", "--smp", "1"]));
    running.wait_for("live: Sleepers").send(b"s\n").wait_for("Added a spinner");
    running.send(b"a\n").wait_for("preemption OFF").wait_for("STUCK");
    running.send(b"+\n").wait_for("OFF, threshold 20ms");
    running.send(b"aw\n").wait_for("Stopped the world").send(b"q\n").finish().succeeds();
}

#[test]
#[ignore = "part of the full range"]
fn the_text_comes_back_when_the_view_closes() {
    let mut pc = Pc::boot(&Stick::new(&["live"]), Firmware::Uefi, "");
    pc.qemu.wait_for("live: Sleepers").send(b"q");
    let text = pc.monitor.read_screen(SMALL, "exit status 0");
    assert!(text.contains("running live") && text.contains("live: Sleepers"), "{text}");
}
