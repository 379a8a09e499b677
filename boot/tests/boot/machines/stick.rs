//! An image, made by the command that users run.

use crate::harness::{Program, gokern, run};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::rc::Rc;
use tempfile::TempDir;

#[derive(Clone)]
pub struct Stick {
    pub path: PathBuf,
    _folder: Rc<TempDir>,
}

impl Stick {
    /// `gokern image` with these arguments.
    #[track_caller]
    pub fn new(args: &[impl AsRef<OsStr>]) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("gokern.img");
        run(gokern(["image", "-o"]).arg(&path).args(args)).succeeds_with(&["gokern: wrote"]);
        Self { path, _folder: folder.into() }
    }

    /// The image of a program made of `items`.
    #[track_caller]
    pub fn of(items: &str) -> Self {
        Self::new(&[&Program::new(items).path])
    }
}
