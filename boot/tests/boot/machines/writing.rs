//! What `gokern image` will not overwrite.

use crate::harness::{Program, gokern, run};
use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::process::Command;
use tempfile::TempDir;

#[test]
fn only_a_regular_file_is_written() {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    assert!(Command::new("mkfifo").arg(path("pipe")).status().unwrap().success());
    symlink(path("pipe"), path("link")).unwrap();
    fs::create_dir(path("folder")).unwrap();
    // Only root can make one. Its numbers are set aside for local use, so name no disk.
    let mknod = Command::new("mknod").arg(path("disk")).args(["b", "60", "0"]).output().unwrap();
    for name in
        ["pipe", "link", "folder"].into_iter().chain(mknod.status.success().then_some("disk"))
    {
        run(gokern(["image", "-o"]).arg(path(name))).fails_with(125, &[name, "not a regular file"]);
    }
    assert!(fs::metadata(path("link")).unwrap().file_type().is_fifo());
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("gokern.img");
    fs::write(&file, "the old image").unwrap();
    let broken = Program::new("fn main() { missing() }");
    run(gokern(["image", "-o"]).arg(&file).arg(&broken.path)).fails_with(125, &["missing"]);
    run(gokern(["image", "--env", "GOKERN_REBOOT=yes", "-o"]).arg(&file))
        .fails_with(125, &["GOKERN_REBOOT"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), "the old image");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
