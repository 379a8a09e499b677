//! A web server with a goroutine for each connection: `gokern run http --forward 8080:80`.
//!
//! With `-- --urgent`, connections are served by urgent goroutines, so `/spin` delays
//! nobody else.

#![no_std]

mod protocol;

use gokern::Builder;
use gokern::net::{self, TcpListener};
use gokern::prelude::*;
use protocol::{Request, Response, Status};

const INDEX: &str = r#"<!doctype html>
<title>gokern</title>
<h1>Goroutines on bare metal</h1>
<ul>
<li><a href="/hello">/hello</a> says so
<li><a href="/spin?ms=3000">/spin?ms=3000</a> holds a core in a loop, while the rest still answer
<li><a href="/panic">/panic</a> panics, and loses only its own connection
<li><a href="/stats">/stats</a> shows what the scheduler has done
</ul>
"#;

const MAX_SPIN_MILLIS: u64 = 60_000;

fn main() -> io::Result<()> {
    let is_urgent = env::args().any(|arg| arg == "--urgent");
    let builder = if is_urgent { Builder::new().urgent() } else { Builder::new() };
    let listener = TcpListener::bind("0.0.0.0:80")?;
    println!("listening on {}:80", net::address()?);
    let handlers = builder.clone();
    let accept = move || loop {
        let (stream, _) = listener.accept()?;
        handlers.clone().go(move || protocol::serve(&stream, route));
    };
    builder.go(accept).join()
}

fn route(request: &Request<'_>) -> Response {
    match request.path {
        "/" => Response::html(INDEX),
        "/hello" => Response::text("hello\n"),
        "/spin" => spin(request),
        "/panic" => panic!("this route always panics"),
        "/stats" => stats(),
        _ => Response::error(Status::NOT_FOUND),
    }
}

fn spin(request: &Request<'_>) -> Response {
    let Ok(millis @ ..=MAX_SPIN_MILLIS) = request.parameter("ms").unwrap_or("1000").parse() else {
        return Response::error(Status::BAD_REQUEST);
    };
    let deadline = Instant::now() + Duration::from_millis(millis);
    // An ordinary goroutine, even if this one is urgent.
    let turns = go(move || (0_u64..).take_while(|_| Instant::now() < deadline).count()).join();
    Response::text(format!("spun {turns} times in {millis} ms\n"))
}

fn stats() -> Response {
    Response::text(format!(
        "goroutines: {}\nconnections: {}\n{:#?}\n{:#?}\n",
        runtime::num_goroutine(),
        net::connections(),
        runtime::stats(),
        runtime::memory(),
    ))
}
