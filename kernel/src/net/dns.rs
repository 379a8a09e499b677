//! Looking up host names.

use super::patience::{Patience, TIMED_OUT};
use super::port::{Port, Protocol};
use crate::context::Context;
use crate::io::{Error, ErrorKind, Result};
use crate::machine::entropy;
use crate::time::{Duration, Instant};
use alloc::vec;
use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use smoltcp::wire::{
    DnsFlags, DnsOpcode, DnsPacket, DnsQueryType, DnsQuestion, DnsRcode, DnsRecord, DnsRecordData,
    DnsRepr,
};

/// How long each server has, in each round.
const ROUNDS: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
const MAX_NAME: usize = 255;
const MAX_LABEL: usize = 63;

const NO_SUCH_HOST: Error = Error::new(ErrorKind::NotFound, "no such host");
const NO_SERVER: Error =
    Error::new(ErrorKind::NetworkDown, "no DNS server: DHCP named none, and GOKERN_DNS is not set");
const NO_ANSWER: Error = Error::new(ErrorKind::TimedOut, "no DNS server answered");
const SERVER_FAILED: Error = Error::new(ErrorKind::Other, "the DNS server failed or refused");

/// The IPv4 addresses of the host `name`, which may be an address itself.
///
/// ```
/// # use gokern::net;
/// assert_eq!(net::lookup_host("localhost").unwrap(), [net::Ipv4Addr::LOCALHOST]);
/// ```
pub fn lookup_host(name: &str) -> Result<Vec<IpAddr>> {
    lookup_host_with(&Context::background(), name)
}

/// [`lookup_host`], which gives up when `context` ends.
pub fn lookup_host_with(context: &Context, name: &str) -> Result<Vec<IpAddr>> {
    let name = name.strip_suffix('.').unwrap_or(name);
    if let Ok(address) = name.parse() {
        return Ok(vec![address]);
    } else if name.eq_ignore_ascii_case("localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into()]);
    }
    let query = Query::new(name)?;
    let any = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);
    let port = Port::bind(Protocol::Udp, any, Patience::until_done(context))?;
    let servers = port.network.with(|stack| stack.addressing.name_servers().to_vec());

    let mut outcome = Err(NO_SERVER);
    for (timeout, &server) in ROUNDS.iter().flat_map(|it| servers.iter().map(move |s| (*it, s))) {
        outcome = query.ask(&port, server, Instant::now() + timeout);
        if matches!(outcome, Ok(_) | Err(NO_SUCH_HOST)) || context.err().is_some() {
            break;
        }
    }
    outcome.map_err(|error| if error == TIMED_OUT { NO_ANSWER } else { error })
}

struct Query {
    id: u16,
    /// Each label after its length.
    name: Vec<u8>,
}

impl Query {
    fn new(name: &str) -> Result<Self> {
        let is_valid = |label: &str| {
            (1..=MAX_LABEL).contains(&label.len()) && label.bytes().all(|it| it.is_ascii_graphic())
        };
        if name.len() + 2 > MAX_NAME || !name.split('.').all(is_valid) {
            return Err(Error::new(ErrorKind::InvalidInput, "that is not a host name"));
        }
        let labels = name.split('.').flat_map(|it| [it.len() as u8].into_iter().chain(it.bytes()));
        Ok(Self { id: entropy::word() as u16, name: labels.chain([0]).collect() })
    }

    fn ask(&self, port: &Port, server: SocketAddrV4, deadline: Instant) -> Result<Vec<IpAddr>> {
        let request = DnsRepr {
            transaction_id: self.id,
            opcode: DnsOpcode::Query,
            flags: DnsFlags::RECURSION_DESIRED,
            question: DnsQuestion { name: &self.name, type_: DnsQueryType::A },
        };
        let mut bytes = vec![0; request.buffer_len()];
        request.emit(&mut DnsPacket::new_unchecked(&mut bytes[..]));
        port.with(|stack, port| {
            stack.udp.inbox(port).peer = Some(server);
            stack.udp.send(&mut stack.host, port, server, &bytes)
        })?;
        loop {
            let left = deadline.checked_duration_since(Instant::now()).ok_or(TIMED_OUT)?;
            port.patience.lock().timeout = Some(left);
            let (_, reply) =
                port.wait_for(|stack, port| stack.udp.inbox(port).datagrams.pop_front())?;
            if let Some(outcome) = self.understand(&reply) {
                return outcome;
            }
        }
    }

    /// `None` if `reply` is malformed, or answers something else.
    fn understand(&self, reply: &[u8]) -> Option<Result<Vec<IpAddr>>> {
        let packet = DnsPacket::new_checked(reply).ok()?;
        let (mut rest, question) = DnsQuestion::parse(packet.payload()).ok()?;
        let is_ours = packet.transaction_id() == self.id
            && packet.flags().contains(DnsFlags::RESPONSE)
            && packet.question_count() == 1
            && question.name.eq_ignore_ascii_case(&self.name);
        match is_ours.then(|| packet.rcode())? {
            DnsRcode::NoError => {}
            DnsRcode::NXDomain => return Some(Err(NO_SUCH_HOST)),
            _ => return Some(Err(SERVER_FAILED)),
        }
        // A recursive server has followed any aliases, so each address is the name's.
        let mut addresses = Vec::new();
        for _ in 0..packet.answer_record_count() {
            let record;
            (rest, record) = DnsRecord::parse(rest).ok()?;
            if let DnsRecordData::A(address) = record.data {
                addresses.push(address.into());
            }
        }
        let is_cut_short = packet.flags().contains(DnsFlags::TRUNCATED);
        let nothing = if is_cut_short { SERVER_FAILED } else { NO_SUCH_HOST };
        Some(if addresses.is_empty() { Err(nothing) } else { Ok(addresses) })
    }
}
