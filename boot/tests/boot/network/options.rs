//! Attaching a card, doing without one, and settings that make no sense.

use super::free_port;
use crate::harness::{Program, gokern, run};
use std::net::{Ipv4Addr, TcpListener};

#[test]
fn a_port_that_cannot_be_forwarded_is_named() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (port, free) = (taken.local_addr().unwrap().port(), free_port());
    let forward = |ports: &[&str]| {
        run(gokern(["run", "http"]).args(ports.iter().map(|it| format!("--forward={it}"))))
    };
    forward(&[&format!("{port}:80")]).fails_with(125, &[&format!("127.0.0.1:{port}"), "in use"]);
    forward(&[&format!("{free}:80"), &format!("{free}:81")]).fails_with(125, &["given twice"]);
    for nonsense in ["8080", "0:80", "8080:70000", "0.0.0.0:8080:80", "8080:80,restrict=off"] {
        forward(&[nonsense]).fails_with(125, &["such as 8080:80"]);
    }
}

#[test]
fn a_missing_card_and_a_bad_address_are_errors() {
    run(&mut gokern(["run", "http"])).fails_with(1, &["no network card", "--forward"]);
    run(&mut gokern(["run", "http", "--card=virtio", "--env=GOKERN_IP=10.0.2.15"]))
        .fails_with(1, &["GOKERN_IP: expected"]);
    let unplugged = ["--qemu-arg=-device", "--qemu-arg=e1000,romfile=", "--icount", "--smp=1"];
    run(gokern(["run", "http"]).args(unplugged)).fails_with(1, &["no DHCP server", "GOKERN_IP"]);
}

#[test]
fn waiting_on_the_network_is_no_deadlock_and_cores_halt() {
    let program = Program::new(
        r#"fn main() {
            let listener = gokern::net::TcpListener::bind("0.0.0.0:80").unwrap();
            go(|| {
                let before = runtime::stats();
                sleep(Duration::from_millis(500));
                let idle = runtime::stats() - before;
                assert!(idle.halts < 50 && idle.sysmon_visits < 50, "{idle:?}");
                println!("listening on 80, with no timer left");
            });
            println!("accepted {}", listener.accept().unwrap().1.ip());
        }"#,
    );
    let mut server = super::Server::start(&mut program.command(&[]));
    server.running.wait_for("no timer left\n").hangs_for(std::time::Duration::from_millis(300));
    drop(server.connect());
    server.running.finish().ends_with("accepted 10.0.2.2");
}

#[test]
fn a_program_without_the_network_holds_none_of_it() {
    let functions =
        |program| run(&mut gokern(["inspect", program, "--function", "smoltcp::iface"]));
    assert_eq!(functions("http").status, Some(0));
    functions("sieve").fails_with(125, &["smoltcp::iface"]);
}
