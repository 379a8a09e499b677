//! The collected heap's memory: addresses, spans, object classes and per-core caches.

pub mod colors;

pub mod arena;

pub mod class;

pub mod spans;

pub mod cache;
