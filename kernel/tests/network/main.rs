//! `net`, on a card made of software. It needs the variables that `boot/tests/boot/network` sets.

#![no_std]

mod damage;
mod dns;
mod mirror;
mod scripted;
#[path = "../support/mod.rs"]
mod support;
mod tcp;
mod turns;
mod udp;
mod waiting;
