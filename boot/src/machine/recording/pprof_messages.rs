//! The part of pprof's `profile.proto` that a CPU profile needs.
//!
//! A field without a tag has the one after the field before it. Texts are indices into
//! the string table, and ids count from one.

use prost::Message;

#[derive(Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    pub strings: Vec<String>,
    #[prost(uint64, tag = "10")]
    pub duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    pub period: u64,
}

#[derive(Clone, Message)]
pub struct ValueType {
    #[prost(uint64)]
    pub kind: u64,
    #[prost(uint64)]
    pub unit: u64,
}

#[derive(Message)]
pub struct Sample {
    #[prost(uint64, repeated)]
    pub locations: Vec<u64>,
    #[prost(uint64, repeated)]
    pub values: Vec<u64>,
    #[prost(message, repeated)]
    pub labels: Vec<Label>,
}

#[derive(Message)]
pub struct Label {
    #[prost(uint64)]
    pub key: u64,
    #[prost(uint64)]
    pub text: u64,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64)]
    pub id: u64,
    #[prost(uint64)]
    pub start: u64,
    #[prost(uint64)]
    pub limit: u64,
    #[prost(uint64, tag = "5")]
    pub file: u64,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool)]
    pub has_files: bool,
    #[prost(bool)]
    pub has_lines: bool,
    #[prost(bool)]
    pub has_inlined_frames: bool,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64)]
    pub id: u64,
    #[prost(uint64)]
    pub mapping: u64,
    #[prost(uint64)]
    pub address: u64,
    /// Innermost first.
    #[prost(message, repeated)]
    pub lines: Vec<Line>,
}

#[derive(Message)]
pub struct Line {
    #[prost(uint64)]
    pub function: u64,
    #[prost(uint64)]
    pub line: u64,
}

/// With no system name, pprof takes the name as it is and does not strip its `<..>`.
#[derive(Message)]
pub struct Function {
    #[prost(uint64)]
    pub id: u64,
    #[prost(uint64)]
    pub name: u64,
    #[prost(uint64, tag = "4")]
    pub file: u64,
}
