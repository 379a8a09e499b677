//! The screen, the serial port, and what is left on them at the end.

use super::pc::Firmware::{Bios, Uefi};
use super::pc::{HALTED, Monitor, Pc};
use super::screen::{SMALL, UNREADABLE};
use super::stick::Stick;
use crate::harness::{Program, Running, assert_has, gokern, number_after, run};
use noto_sans_mono_bitmap::RasterHeight::{Size16, Size24, Size32};
use std::os::unix::net::UnixListener;
use std::time::Duration;

const SCROLLS_THEN_PANICS: &str = r#"
    fn main() {
        (0..200).for_each(|line| println!("line {line}"));
        println!("\x1b[1mcafé\x1b[0m\t語 {:?}", env::var("PLACE"));
        panic!("the end");
    }"#;

#[track_caller]
fn assert_shows_the_end(screen: &str, summary: &str) {
    let last_lines: String = (185..200).map(|line| format!("line {line}\n")).collect();
    let output = last_lines + "café    \u{fffd} Some(\"a b\")\npanic: the end";
    assert!(screen.starts_with("gokern  "), "{screen}");
    assert_has(screen, &[summary, "cores   2 of 2", &output, "program.rs:7", "exit status 2"]);
}

fn stick_that_panics() -> Stick {
    let program = Program::new(SCROLLS_THEN_PANICS);
    Stick::new(&[program.path.to_str().unwrap(), "--env", "PLACE=a b"])
}

#[test]
fn without_a_serial_port_the_screen_has_the_summary_the_output_and_the_report() {
    let options = "-serial none -device isa-debug-exit -device isa-debug-exit,iobase=0xf4";
    let mut pc = Pc::boot(&stick_that_panics(), Bios, options);
    let screen = pc.monitor.read_screen(SMALL, "halted\n_");
    assert_shows_the_end(&screen, "1280x720 at 24 bits");
    assert_has(&screen, &["input   PS/2 keyboard"]);
    // Neither a write to an exit port, nor a reset, nor a stray NMI ends it.
    pc.monitor.ask("nmi");
    pc.qemu.hangs_for(Duration::from_millis(500));
    assert_eq!(pc.monitor.picture().text(SMALL), screen);
}

#[test]
#[ignore = "part of the full range"]
fn letters_grow_with_the_screen() {
    let stick = stick_that_panics();
    for (width, height, letters) in [
        (800, 600, (Size16, 1)),
        (1920, 1080, (Size24, 1)),
        (2560, 1440, (Size32, 1)),
        (3840, 2160, (Size24, 2)),
    ] {
        // At a higher rate, 4K is too much for the part of EDID that OVMF reads.
        let card = format!("VGA,vgamem_mb=64,xres={width},yres={height},refresh_rate=30000");
        let mut pc = Pc::boot(&stick, Uefi, &format!("-serial none -vga none -device {card}"));
        let screen = pc.monitor.read_screen(letters, HALTED);
        assert_shows_the_end(&screen, &format!("{width}x{height} at 32 bits"));
    }
}

#[test]
fn a_long_report_keeps_its_first_line_on_the_screen() {
    let stick = Stick::of(
        r#"fn main() {
            (0..100).for_each(|line| println!("line {line}"));
            print!("\x1b]an escape sequence that never ends");
            panic!("{}", "reason\n".repeat(100));
        }"#,
    );
    let mut pc = Pc::boot(&stick, Bios, "");
    pc.qemu.wait_for(HALTED);
    assert_has(&pc.monitor.picture().text(SMALL), &["keyboard\n\npanic: reason\nreason\n"]);
}

#[test]
fn the_screen_combines_writes_on_every_core_and_registers_are_uncached() {
    let stick = Stick::of(
        r#"fn main() {
            let second_memory_type = || {
                let types: u32;
                unsafe { core::arch::asm!("rdmsr", in("ecx") 0x277, out("eax") types, out("edx") _) };
                println!("P{} has type {}", runtime::current_p(), types >> 8 & 7);
            };
            runtime::no_preempt(|| {
                static DONE: core::sync::atomic::AtomicBool = core::sync::atomic::AtomicBool::new(false);
                go(move || { second_memory_type(); DONE.store(true, core::sync::atomic::Ordering::SeqCst) });
                second_memory_type();
                while !DONE.load(core::sync::atomic::Ordering::SeqCst) {}
            });
        }"#,
    );
    let mut pc = Pc::boot(&stick, Bios, "-cpu Nehalem -m 64M");
    pc.qemu.wait_for(HALTED);
    // Each line is a page, its frame and its flags: C is cache-disable, T write-through.
    let pages = pc.monitor.ask("info tlb");
    let flags_of = |frame: &str| {
        let outside_physical_map = pages.lines().filter(|page| !page.starts_with("ffff8"));
        let mut flags = outside_physical_map.filter_map(|page| page.split_once(frame));
        flags.next().map(|(_, flags)| flags.replace(|flag| !"CT".contains(flag), ""))
    };
    assert_eq!(flags_of(" 00000000fd000000 ").as_deref(), Some("T"), "the framebuffer");
    assert_eq!(flags_of(" 00000000fee00000 ").as_deref(), Some("CT"), "the local APIC");
    assert_eq!(flags_of(" 00000000fec00000 ").as_deref(), Some("CT"), "the I/O APIC");
    let output = pc.transcript();
    assert!(output.contains("P0 has type 1") && output.contains("P1 has type 1"), "{output}");
}

#[test]
fn drawing_is_quick_and_delays_a_sleeper_by_microseconds() {
    let mut command = gokern(["run", "console_latency", "--icount", "--smp", "1", "--display"]);
    command.args(["--env", "GODEBUG=preemptus=20", "--qemu-arg=-display", "--qemu-arg=none"]);
    let report = run(&mut command).succeeds_with(&["at worst"]).errors();
    // Any quicker, and nothing was drawn.
    assert!((50_000..1_000_000).contains(&number_after(&report, "a line takes ")), "{report}");
    assert!(number_after(&report, "at worst ") < 15_000, "{report}");
}

#[test]
fn a_stuck_serial_port_holds_nothing_up() {
    let stick = Stick::of(r#"fn main() { println!("{}\nall sent", "x\r".repeat(200_000)); }"#);
    // Nobody reads this socket, so once it is full the UART stays busy.
    let folder = tempfile::TempDir::new().unwrap();
    let socket = folder.path().join("serial");
    let _listener = UnixListener::bind(&socket).unwrap();
    let mut pc = Pc::boot(&stick, Bios, &format!("-serial unix:{}", socket.display()));
    let screen = pc.monitor.read_screen(SMALL, HALTED);
    assert_has(&screen, &["input   serial port", "all sent", "exit status 0"]);
}

#[test]
fn a_setting_reboots_at_the_end() {
    let stick = Stick::new(&["empty_loop", "--env", "GOKERN_REBOOT=0"]);
    for options in ["-machine q35", "-machine pc,i8042=off"] {
        // With this action, a reset ends QEMU.
        let options = format!("{options} -action reboot=shutdown");
        Pc::boot(&stick, Bios, &options).qemu.finish().ends_with("exit status 0; rebooting in 0 s");
    }
}

#[test]
fn a_hosted_run_draws_only_with_display_and_never_prints_the_summary() {
    let program = Program::new(
        r#"fn main() {
            println!("ready");
            println!("{:?}", io::stdin().lines().next());
        }"#,
    );
    for has_display in [false, true] {
        let mut monitor = Monitor::new();
        let mut command = program.command(&["--qemu-arg=-display", "--qemu-arg=none"]);
        command.args(monitor.options().map(|option| format!("--qemu-arg={option}")));
        let mut running = Running::start(command.args(has_display.then_some("--display")));
        running.wait_for("ready");
        if has_display {
            monitor.press("o k");
            assert_has(&monitor.read_screen(SMALL, "ok_"), &["cores   ", "ready\nok_"]);
        } else {
            let screen = monitor.picture().text(SMALL);
            assert!(screen.trim().is_empty() && !screen.contains(UNREADABLE), "{screen}");
            monitor.press("o k");
        }
        monitor.press("ret");
        let outcome = running.wait_for("Some").finish().ends_with("ok");
        assert_eq!(outcome.text(), "ready\nSome(Ok(\"ok\"))\n");
        assert!(!outcome.errors().contains("cores   "), "{outcome}");
    }
}
