//! The `gokern` command's promises: its output, its statuses and its errors.

mod building;
mod errors;
mod inspect;
mod running;
mod statuses;
mod testing;
