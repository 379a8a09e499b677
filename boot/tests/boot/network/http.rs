//! The `http` example.

use super::Server;
use crate::harness::{gokern, run};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

fn send(server: &Server, request: &str) -> TcpStream {
    let mut stream = server.connect();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

/// All that the server says before it closes.
fn exchange(server: &Server, request: &str) -> String {
    let mut response = String::new();
    send(server, request).read_to_string(&mut response).unwrap();
    response
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n")
}

#[test]
fn curl_is_served_whatever_other_clients_do() {
    let server = Server::start(&mut gokern(["run", "http", "--smp=1"]));
    let curl = |paths: &[&str]| {
        let urls = paths.iter().map(|path| format!("http://127.0.0.1:{}{path}", server.port));
        let mut curl = Command::new("curl");
        curl.args(["-qs", "--noproxy", "*", "-w", "%{http_code} %{num_connects}\n"]);
        run(curl.args(urls)).text()
    };
    let mut slow = send(&server, "GET /hello HT");
    let _silent = server.connect();
    let _spinning = send(&server, &get("/spin?ms=60000"));
    let _deaf = send(&server, &get("/stats").repeat(2000));

    let kept_alive = curl(&["/hello", "/hello", "/missing"]);
    assert_eq!(kept_alive, "hello\n200 1\nhello\n200 0\n404 Not Found\n404 0\n");
    assert!(curl(&["/"]).contains("<h1>") && curl(&["/spin?ms=1"]).starts_with("spun "));
    for (request, status) in [
        (get("/panic"), 500),
        ("\x01 nonsense\r\n\r\n".into(), 400),
        (get(&"/long".repeat(10_000)), 431),
        (format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(100)), 431),
        (format!("GET / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n{}", get("/hello")), 413),
        ("BREW / HTTP/1.1\r\n\r\n".into(), 501),
        ("GET /spin?ms=-1 HTTP/1.0\r\n\r\n".into(), 400),
    ] {
        let response = exchange(&server, &request);
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
        assert_eq!(response.matches("HTTP/1.1").count(), 1, "{response}");
    }
    let pipelined = exchange(&server, &(get("/hello") + "HEAD /hello HTTP/1.0\r\n\r\n"));
    assert_eq!((pipelined.matches("200 OK").count(), pipelined.matches("hello").count()), (2, 1));

    let mut response = String::new();
    slow.write_all(b"TP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    slow.read_to_string(&mut response).unwrap();
    assert!(response.ends_with("\r\n\r\nhello\n"), "{response}");
    assert!(curl(&["/stats"]).contains("async_preemptions"));
}
