//! `io::stdin`, from the host, from a terminal on the serial port, and from a keyboard.

use super::pc::Firmware::{Bios, Uefi};
use super::pc::{HALTED, Pc};
use super::screen::SMALL;
use super::stick::Stick;
use crate::harness::{Program, Running, assert_has, gokern, number_after};
use std::time::Duration;

#[test]
fn piped_input_arrives_as_it_is_and_then_ends() {
    let program = Program::new(
        r#"fn main() {
            for _ in 0..7 {
                let mut line = String::from(">");
                let read = io::stdin().read_line(&mut line).map_err(|error| error.kind());
                println!("{read:?} {line:?}");
            }
        }"#,
    );
    let input = b"caf\xc3\xa9\r\n\n\xffx\xff\n\x08\x04\x1b\nlast";
    let outcome = Running::start(&mut program.command(&[])).send(input).finish().ends_with("Ok(0)");
    let expected = [
        r#"Ok(7) ">café\r\n""#,
        r#"Ok(1) ">\n""#,
        r#"Err(InvalidData) ">""#,
        r#"Ok(4) ">\u{8}\u{4}\u{1b}\n""#,
        r#"Ok(4) ">last""#,
        r#"Ok(0) ">""#,
        r#"Ok(0) ">""#,
    ];
    assert!(outcome.text().lines().eq(expected), "{outcome}");
}

#[test]
fn slow_readers_lose_nothing_of_a_large_input_and_get_whole_lines() {
    let program = Program::new(
        r#"fn main() {
            let read_all = || io::stdin().lines().map(|line| {
                let number: u64 = line.unwrap().trim().parse().unwrap();
                if number % 1000 == 0 { runtime::stop_the_world(|| {
                    let start = Instant::now();
                    while start.elapsed() < Duration::from_millis(400) {}
                }) }
                number * number
            }).sum::<u64>();
            println!("sum {}", [(); 3].map(|()| go(read_all)).map(|reader| reader.join()).iter().sum::<u64>());
        }"#,
    );
    let input: String = (0..3000).map(|number| format!("{number:29}\n")).collect();
    let sum: u64 = (0..3000).map(|number| number * number).sum();
    let mut running = Running::start(&mut program.command(&[]));
    running.send(input.as_bytes()).finish().ends_with(&format!("sum {sum}"));
}

#[test]
fn a_reader_parks_alone_and_is_no_deadlock() {
    let mut running = Running::start(&mut gokern(["run", "echo", "--smp", "1"]));
    running.wait_for("Ctrl-D.\n").hangs_for(Duration::from_millis(500));
    let outcome = running.send(b"one\n").finish().ends_with("end of input");
    assert!(number_after(&outcome.text(), "\"one\" after ") > 0, "{outcome}");

    let alone =
        Program::new(r#"fn main() { println!("ready"); dbg!(io::stdin().lines().count()); }"#);
    let mut running = Running::start(&mut alone.command(&[]));
    running.wait_for("ready\n").hangs_for(Duration::from_millis(500));
    running.send(b"a\nb\n").finish().succeeds_with(&["count() = 2"]);
}

#[test]
fn a_terminal_on_the_serial_port_gets_echo_and_editing() {
    let mut pc = Pc::boot(&Stick::new(&["echo"]), Bios, "-machine q35");
    pc.qemu
        .wait_for("Ctrl-D.")
        .send(b"cr\rcrlf\r\nlf\n\x7fab\xc3\xa9\x7f\x08c\x1b[A\rno\x15yes\x04\r\x04");
    let expected = [
        "cr\nread \"cr\"",
        "ticks\ncrlf\nread \"crlf\"",
        "ticks\nlf\nread \"lf\"",
        "ticks\nabé\x08 \x08\x08 \x08c\nread \"ac\"",
        "read \"yes\"",
        "ticks\nend of input",
    ];
    assert_has(&pc.transcript(), &expected);
}

#[test]
fn a_keyboard_is_enough() {
    let mut pc = Pc::boot(&Stick::new(&["echo"]), Uefi, "-serial none");
    pc.monitor.read_screen(SMALL, "Ctrl-D.");
    pc.monitor.press("shift-h x backspace i left shift-1 ret c r a s h ret");
    let expected = ["\nHi!\nread \"Hi!\"", "\ncrash\ncrash hook", "panic: you asked for it"];
    assert_has(&pc.monitor.read_screen(SMALL, HALTED), &expected);
}

#[test]
fn with_nothing_to_type_on_input_has_ended() {
    let mut pc = Pc::boot(&Stick::new(&["echo"]), Bios, "-serial none -machine i8042=off");
    let expected = ["input   none", "end of input", "exit status 0"];
    assert_has(&pc.monitor.read_screen(SMALL, HALTED), &expected);
}
