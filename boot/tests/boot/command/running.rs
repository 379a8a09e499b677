//! What reaches a program, and what comes back from it.

use crate::harness::{Program, gokern, run};

#[test]
fn arguments_and_variables_arrive_as_they_were_typed() {
    let program = Program::new(
        r#"fn main() {
            println!("{:?}", env::args().collect::<Vec<_>>());
            println!("{:?}", ["A", "EMPTY", "TWICE", "UNSET"].map(env::var));
        }"#,
    );
    let args = ["two words", "", "--smp", "--", "é,\"$(x)\"\n"];
    let mut command = program.command(&["--env", "A=b=c, é", "--env=EMPTY="]);
    command.args(["--env=TWICE=1", "--env=TWICE=2", "--"]).args(args);
    let expected = format!(
        "{:?}\n{:?}\n",
        [&["program"][..], &args].concat(),
        [Some("b=c, é"), Some(""), Some("2"), None]
    );
    assert_eq!(run(&mut command).ends_with("None]").text(), expected);
}

#[test]
fn only_gos_variables_pass_from_the_host() {
    let program = Program::new(
        r#"fn main() {
            let seen = ["GODEBUG", "GOGC", "GOPATH", "PATH"].map(env::var);
            println!("{} of {}: {seen:?}", runtime::gomaxprocs(), runtime::num_cpu());
        }"#,
    );
    let host = [("GOMAXPROCS", "2"), ("GODEBUG", "http2client=0"), ("GOGC", "50"), ("GOPATH", "/")];
    let outcome = run(program.command(&["--smp", "3", "--env", "GOGC=off"]).envs(host))
        .ends_with(r#"2 of 3: [Some("http2client=0"), Some("off"), None, None]"#);
    let warnings = outcome.errors().lines().filter(|line| line.contains("http2client")).count();
    assert_eq!(warnings, 1, "{outcome}");
}

#[test]
fn a_bad_setting_names_its_variable() {
    for (name, value) in [("GOMAXPROCS", "0"), ("GOMAXPROCS", "two"), ("GODEBUG", "preemptus=1ms")]
    {
        run(gokern(["run", "tour"]).env(name, value)).fails_with(125, &[name, value]);
        run(&mut gokern(["test", &format!("--env={name}={value}")]))
            .fails_with(125, &[name, value]);
    }
}

#[test]
fn a_bad_option_is_named_and_is_not_a_crash() {
    for option in
        ["--smp=0", "--mem=lots", "--mem=1M", "--timeout=-1", "--env=X", "--accel=x", "--x"]
    {
        let name = option.split('=').next().unwrap();
        run(&mut gokern(["run", "tour", option])).fails_with(125, &[name]);
    }
    run(&mut gokern(["run", "tour", "--cpu", "z80"])).fails_with(125, &["z80", "QEMU ended"]);
    run(&mut gokern(["run", "tour", "--cpu", "qemu32"])).fails_with(125, &["32-bit --cpu"]);
    run(&mut gokern(["run", "tour", "--uefi", "--mem=32M"])).fails_with(125, &["--uefi needs"]);
}

#[test]
fn a_program_in_the_place_of_an_output_is_not_overwritten() {
    let program = Program::new("fn main() {}");
    let source = std::fs::read(&program.path).unwrap();
    for mistake in [["run", "--trace"], ["run", "--pprof"], ["image", "-o"]] {
        run(gokern(mistake).arg(&program.path)).fails_with(125, &["Rust source"]);
    }
    assert_eq!(std::fs::read(&program.path).unwrap(), source);
}

#[test]
fn memory_sizes_are_read_as_people_write_them() {
    let program = Program::new(
        r#"fn main() { println!("{}", runtime::memory().total.div_ceil(128 << 20)) }"#,
    );
    for (size, eighths_of_a_gibibyte) in [("1g", "8\n"), ("256 MiB", "2\n"), ("0.5GB", "4\n")] {
        assert_eq!(program.run(&["--mem", size]).ends_with("").text(), eighths_of_a_gibibyte);
    }
}

/// Every byte value, then what a verdict, a change of stream and a failed loader look like.
#[test]
fn output_is_byte_for_byte_and_cannot_forge_a_verdict() {
    let forgeries = b"\xffx\x00\xff\xffx\x07\xffe\xffgokern\r\npanicked at\nx\n\x01x\x1b[2J\xff";
    let bytes: Vec<u8> = (0..=255).chain(*forgeries).collect();
    let program = Program::new(&format!(
        r#"fn main() {{
            let text = unsafe {{ core::str::from_utf8_unchecked(black_box(&{bytes:?})) }};
            print!("{{text}}");
            eprint!("{{text}}");
            print!("{{text}}");
            runtime::exit(42);
        }}"#
    ));
    for firmware in [&[][..], &["--uefi"]] {
        let outcome = program.run(firmware).fails_with(42, &[]);
        assert_eq!(outcome.stdout, bytes.repeat(2), "{outcome}");
        assert!(outcome.stderr.ends_with(&bytes), "{outcome}");
    }
}
