//! Enough HTTP/1.1 for `GET` and `HEAD`, with keep-alive and pipelining.

extern crate alloc;

use alloc::borrow::Cow;
use core::fmt::Write;
use core::mem::MaybeUninit;
use gokern::net::{Shutdown, TcpStream};
use gokern::prelude::*;

const MAX_HEAD: usize = 8 << 10;
const MAX_HEADERS: usize = 64;
/// How long a client may take to send a whole request, or to make room for a response.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a client has to read its last response.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub struct Status(&'static str);

impl Status {
    const OK: Self = Self("200 OK");
    pub const BAD_REQUEST: Self = Self("400 Bad Request");
    pub const NOT_FOUND: Self = Self("404 Not Found");
    const BODY_TOO_LARGE: Self = Self("413 Content Too Large");
    const HEAD_TOO_LARGE: Self = Self("431 Request Header Fields Too Large");
    const PANICKED: Self = Self("500 Internal Server Error");
    const UNKNOWN_METHOD: Self = Self("501 Not Implemented");
}

pub struct Request<'a> {
    pub path: &'a str,
    query: &'a str,
    wants_body: bool,
    is_last: bool,
    /// How many bytes it took.
    len: usize,
}

pub struct Response {
    status: Status,
    content_type: &'static str,
    body: Cow<'static, str>,
}

impl<'a> Request<'a> {
    /// `None` if `bytes` hold only the start of one.
    fn parse(bytes: &'a [u8]) -> Result<Option<Self>, Status> {
        let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut []);
        let len = match head.parse_with_uninit_headers(bytes, &mut headers) {
            Ok(httparse::Status::Complete(len)) => len,
            Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD => return Ok(None),
            Ok(_) | Err(httparse::Error::TooManyHeaders) => return Err(Status::HEAD_TOO_LARGE),
            Err(_) => return Err(Status::BAD_REQUEST),
        };
        let wants_body = match head.method {
            Some("GET") => true,
            Some("HEAD") => false,
            _ => return Err(Status::UNKNOWN_METHOD),
        };
        let mut is_last = head.version == Some(0);
        for httparse::Header { name, value } in &*head.headers {
            let is = |wanted| name.eq_ignore_ascii_case(wanted);
            if is("transfer-encoding") || is("content-length") && *value != b"0" {
                return Err(Status::BODY_TOO_LARGE);
            } else if is("connection") {
                let mut options = value.split(|&byte| byte == b',');
                is_last |= options.any(|it| it.trim_ascii().eq_ignore_ascii_case(b"close"));
            }
        }
        let target = head.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Ok(Some(Self { path, query, wants_body, is_last, len }))
    }

    pub fn parameter(&self, name: &str) -> Option<&'a str> {
        self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

impl Response {
    pub fn text(body: impl Into<Cow<'static, str>>) -> Self {
        Self { status: Status::OK, content_type: "text/plain; charset=utf-8", body: body.into() }
    }

    pub fn html(body: &'static str) -> Self {
        Self { content_type: "text/html; charset=utf-8", ..Self::text(body) }
    }

    pub fn error(status: Status) -> Self {
        Self { status, ..Self::text(format!("{}\n", status.0)) }
    }

    fn render(&self, out: &mut String, wants_body: bool, is_last: bool) {
        out.clear();
        out.extend(["HTTP/1.1 ", self.status.0, "\r\nContent-Type: ", self.content_type]);
        _ = write!(out, "\r\nContent-Length: {}\r\n", self.body.len());
        out.push_str(if is_last { "Connection: close\r\n\r\n" } else { "\r\n" });
        out.push_str(if wants_body { &self.body } else { "" });
    }
}

/// Answers requests until the client leaves, stalls or misbehaves, or `route` panics.
pub fn serve(stream: &TcpStream, route: fn(&Request<'_>) -> Response) -> io::Result<()> {
    let (mut buffer, mut filled, mut out) = (vec![0; MAX_HEAD], 0, String::new());
    let mut deadline = Instant::now() + PATIENCE;
    stream.set_write_timeout(Some(PATIENCE))?;
    loop {
        let parsed = if filled == 0 { Ok(None) } else { Request::parse(&buffer[..filled]) };
        let answered = match parsed {
            Ok(None) => match read_by(deadline, stream, &mut buffer[filled..])? {
                0 => return Ok(()),
                len => {
                    filled += len;
                    continue;
                }
            },
            Ok(Some(request)) => match recover(|| route(&request)) {
                Ok(response) => Ok((request, response)),
                Err(panic) => {
                    eprintln!("http: {}: {panic}", stream.peer_addr()?);
                    Err(Status::PANICKED)
                }
            },
            Err(status) => Err(status),
        };
        match answered {
            Ok((Request { wants_body, is_last, len, .. }, response)) => {
                response.render(&mut out, wants_body, is_last);
                if is_last {
                    break;
                }
                stream.write_all(out.as_bytes())?;
                buffer.copy_within(len..filled, 0);
                (filled, deadline) = (filled - len, Instant::now() + PATIENCE);
            }
            Err(status) => break Response::error(status).render(&mut out, true, true),
        }
    }
    stream.write_all(out.as_bytes())?;
    // Closing with input unread would be a reset, which could overtake the response.
    stream.shutdown(Shutdown::Write)?;
    let deadline = Instant::now() + FAREWELL;
    while read_by(deadline, stream, &mut buffer)? != 0 {}
    Ok(())
}

fn read_by(deadline: Instant, stream: &TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
    // Past the deadline this is zero, and so an error.
    stream.set_read_timeout(Some(deadline - Instant::now()))?;
    stream.read(buffer)
}
