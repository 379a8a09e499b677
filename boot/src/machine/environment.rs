//! The variables that a program sees.

use crate::output;
use anyhow::{Result, anyhow};
use gokern_abi::bundle::Strings;
use gokern_abi::settings::{INHERITED, Settings};

#[derive(clap::Args)]
pub struct Environment {
    /// Set a variable for the program (repeatable)
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = assignment)]
    assignments: Vec<String>,
}

fn assignment(text: &str) -> Result<String, &'static str> {
    let is_valid = text.split_once('=').is_some_and(|(name, _)| !name.is_empty());
    is_valid.then(|| text.to_owned()).ok_or("expected NAME=VALUE")
}

impl Environment {
    /// Only what `--env` gave.
    pub fn explicit(&self) -> Result<Vec<String>> {
        checked(self.assignments.clone())
    }

    /// The host's Go settings, overridden by `--env`.
    pub fn with_inherited(&self) -> Result<Vec<String>> {
        let inherited = INHERITED
            .iter()
            .filter_map(|name| Some(format!("{name}={}", std::env::var_os(name)?.display())));
        checked(inherited.chain(self.assignments.iter().cloned()).collect())
    }
}

/// Refuses settings that the kernel would, before anything is built.
fn checked(variables: Vec<String>) -> Result<Vec<String>> {
    let warn = |key| output::note(format_args!("warning: GODEBUG: ignoring unknown key {key:?}"));
    Settings::parse(Strings(&Strings::join(&variables)), warn)
        .map_err(|error| anyhow!("{error}"))?;
    Ok(variables)
}
