//! Cache directories: each is built once from its inputs, and can always be rebuilt.

use anyhow::{Context, Result, ensure};
use fs_err::{self as fs, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

/// Locked while a directory is built. Only a directory that has this file may be cleared.
const LOCK_FILE: &str = ".gokern-lock";

/// Returns the directory for `name` and `inputs` in the user's cache. If it is missing or
/// incomplete, calls `build` on it first.
pub fn get_or_build(
    name: &str,
    inputs: impl Hash,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let root = dirs::cache_dir().context("cannot find the cache directory: HOME is not set")?;
    let directory = root.join("gokern").join(format!("{name}-{}", hash_inputs(inputs)));
    build_unless_complete(&directory, ".complete", build)?;
    Ok(directory)
}

/// Clears `directory` and calls `build` on it, unless it was last built from the same `inputs`.
pub fn rebuild_if_stale(
    directory: &Path,
    inputs: impl Hash,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    build_unless_complete(directory, &format!(".complete-{}", hash_inputs(inputs)), build)
}

/// The marker file is written last, so an interrupted `build` runs again. Among concurrent
/// processes, one builds and the others block on [`LOCK_FILE`].
fn build_unless_complete(
    directory: &Path,
    marker_name: &str,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let marker_file = directory.join(marker_name);
    if marker_file.exists() {
        return Ok(());
    }
    let _lock = lock_directory(directory)?;
    if !marker_file.exists() {
        clear_directory(directory)?;
        build(directory)?;
        File::create(marker_file)?;
    }
    Ok(())
}

fn lock_directory(directory: &Path) -> Result<File> {
    fs::create_dir_all(directory)?;
    let lock_path = directory.join(LOCK_FILE);
    ensure!(
        fs::read_dir(directory)?.next().is_none() || lock_path.exists(),
        "{} contains files that gokern did not create; move it elsewhere",
        directory.display()
    );
    let lock = File::create(lock_path)?;
    lock.lock()?;
    Ok(lock)
}

/// Removes hidden files first, so that an interruption leaves no marker file beside
/// incomplete contents.
fn clear_directory(directory: &Path) -> Result<()> {
    let mut entries = fs::read_dir(directory)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| entry.file_name() != LOCK_FILE) {
        let remove = if entry.file_type()?.is_dir() { fs::remove_dir_all } else { fs::remove_file };
        remove(entry.path())?;
    }
    Ok(())
}

fn hash_inputs(inputs: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;
    use tempfile::TempDir;

    fn make_file_writer(name: &str) -> impl FnOnce(&Path) -> Result<()> {
        move |directory| Ok(fs::write(directory.join(name), "")?)
    }

    #[test]
    fn new_inputs_replace_the_contents_and_the_same_keep_them() {
        let directory = TempDir::new().unwrap();
        for (inputs, name) in [(1, "old"), (2, "new"), (2, "again")] {
            rebuild_if_stale(directory.path(), inputs, make_file_writer(name)).unwrap();
        }
        let present = ["old", "new", "again"].map(|name| directory.path().join(name).exists());
        assert_eq!(present, [false, true, false]);
    }

    #[test]
    fn a_failed_build_runs_again_in_an_empty_directory() {
        let directory = TempDir::new().unwrap();
        let failing_build = |directory: &Path| {
            make_file_writer("partial")(directory).and(Err(anyhow::anyhow!("failed")))
        };
        rebuild_if_stale(directory.path(), 1, failing_build).unwrap_err();
        rebuild_if_stale(directory.path(), 1, make_file_writer("complete")).unwrap();
        assert_eq!(
            ["partial", "complete"].map(|name| directory.path().join(name).exists()),
            [false, true]
        );
    }

    #[test]
    fn a_directory_without_the_lock_file_is_not_modified() {
        let directory = TempDir::new().unwrap();
        make_file_writer("notes")(directory.path()).unwrap();
        rebuild_if_stale(directory.path(), 1, make_file_writer("ours")).unwrap_err();
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }

    #[test]
    fn an_io_error_names_the_file() {
        let directory = TempDir::new().unwrap();
        let lock_path = directory.path().join(LOCK_FILE);
        fs::create_dir(&lock_path).unwrap();
        let error = rebuild_if_stale(directory.path(), 1, |_| Ok(())).unwrap_err();
        assert!(error.to_string().contains(lock_path.to_str().unwrap()), "{error}");
    }
}
