//! Answers every request with `hello`, in a task for each connection.

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, header};
use hyper_util::rt::TokioIo;
use std::io;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> io::Result<()> {
    // Spawned, or the thread that blocks would be one more worker.
    tokio::spawn(serve()).await?
}

async fn serve() -> io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:80").await?;
    println!("listening on port 80");
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let hello = service_fn(async |_| {
            Response::builder()
                .header(header::CONTENT_TYPE, "text/plain; charset=utf-8")
                .body(String::from("hello\n"))
        });
        // gokern's server sends no date either.
        let mut http = http1::Builder::new();
        tokio::spawn(http.auto_date_header(false).serve_connection(TokioIo::new(stream), hello));
    }
}
