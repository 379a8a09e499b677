//! `gokern image`.

use crate::cli::Image;
use crate::machine::{disk, font};
use crate::output::note;
use crate::{link, program};
use anyhow::{Context, Result, ensure};
use fs_err::{self as fs, path};
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub fn run(Image { target, output, environment, mut args }: Image) -> Result<u8> {
    let is_special = fs::metadata(&output).is_ok_and(|existing| !existing.is_file());
    ensure!(
        !is_special,
        "{} is not a regular file; write the image to a file, then copy that to the stick",
        output.display()
    );
    let env = environment.explicit()?;
    let executable = program::build_or_tour(target.program.as_deref(), target.debug)?;
    let linked = link::link(&executable.path)?;
    if target.program.is_none() && executable.is_tour() {
        args.push("--live".into());
    }
    args.insert(0, executable.name.clone());
    let bundle = linked.bundle(false, &font::encoded(), &env, &args);
    let image = disk::image(&linked.stripped()?, &bundle, true)?;
    replace(&output, &image).with_context(|| format!("cannot write {}", output.display()))?;
    note(format_args!("wrote {} ({} MiB)", output.display(), image.len() >> 20));
    Ok(0)
}

/// Whatever happens, `file` is either as it was or whole. A link keeps its target.
fn replace(file: &Path, contents: &[u8]) -> Result<()> {
    let file = fs::canonicalize(file).or_else(|_| path::absolute(file))?;
    let directory = file.parent().context("it is the root directory")?;
    let mut new = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    new.write_all(contents)?;
    new.as_file().sync_all()?;
    new.persist(&file)?;
    Ok(())
}
