//! The disk image, in the layout that the loader expects.
//!
//! | Sectors | Hold |
//! |---|---|
//! | 0 | the boot sector and partition table |
//! | partition 1 | the BIOS loader's second stage |
//! | partition 2 | a FAT file system: the later stages, the program and its bundle |

use crate::toolchain::loader;
use anyhow::{Result, ensure};
use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};
use mbrman::{BOOT_ACTIVE, BOOT_INACTIVE, CHS, MBR, MBRPartitionEntry};
use std::io::{Cursor, Write};

const SECTOR: usize = 512;
const MIB: usize = 1 << 20;

/// The BIOS loader reads this much for each cluster, whatever a cluster's size.
const CLUSTER: usize = 16 << 10;

/// What FAT16 holds with such clusters, with room to spare.
const MAX_CONTENTS: usize = 1000 * MIB;

const SECOND_STAGE_TYPE: u8 = 0x20;
const FAT_TYPE: u8 = 0x0e;

const LOADER_SETTINGS: &[u8] = br#"{"log_level":"Error"}"#;

/// A disk that boots `kernel` under BIOS and, if asked, under UEFI too.
pub fn image(kernel: &[u8], bundle: &[u8], with_uefi: bool) -> Result<Vec<u8>> {
    let [boot_sector, stage_2, stage_3, stage_4] = loader::get_bios_stages()?;
    let uefi = with_uefi.then(loader::get_uefi_application).transpose()?;
    let mut files = vec![
        ("boot-stage-3", &stage_3[..]),
        ("boot-stage-4", &stage_4),
        ("boot.json", LOADER_SETTINGS),
        ("kernel-x86_64", kernel),
        ("ramdisk", bundle),
    ];
    files.extend(uefi.as_deref().map(|uefi| ("efi/boot/bootx64.efi", uefi)));
    let volume = fat_volume(&files)?;

    let mut disk = boot_sector;
    disk.extend(stage_2);
    let volume_start = disk.len().next_multiple_of(MIB);
    let partition = |boot, sys, start: usize, end: usize| MBRPartitionEntry {
        boot,
        sys,
        starting_lba: (start / SECTOR) as u32,
        sectors: (end - start).div_ceil(SECTOR) as u32,
        first_chs: CHS::empty(),
        last_chs: CHS::empty(),
    };
    // Strict firmware refuses a table with two active partitions.
    let second_stage = partition(BOOT_INACTIVE, SECOND_STAGE_TYPE, SECTOR, disk.len());
    let file_system = partition(BOOT_ACTIVE, FAT_TYPE, volume_start, volume_start + volume.len());
    disk.resize(volume_start, 0);
    disk.extend(volume);

    let mut disk = Cursor::new(disk);
    let mut table = MBR::read_from(&mut disk, SECTOR as u32)?;
    (table[1], table[2]) = (second_stage, file_system);
    table.write_into(&mut disk)?;
    Ok(disk.into_inner())
}

fn fat_volume(files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let contents: usize = files.iter().map(|(_, bytes)| bytes.len()).sum();
    ensure!(
        contents <= MAX_CONTENTS,
        "the program takes {} MiB; the limit is {}",
        contents / MIB,
        MAX_CONTENTS / MIB
    );
    let mut volume = Cursor::new(vec![0; (contents + MIB).next_multiple_of(MIB)]);
    let format =
        FormatVolumeOptions::new().bytes_per_cluster(CLUSTER as u32).volume_label(*b"GOKERN     ");
    fatfs::format_volume(&mut volume, format)?;
    let file_system = FileSystem::new(&mut volume, FsOptions::new())?;
    for (path, bytes) in files {
        for (end, _) in path.match_indices('/') {
            file_system.root_dir().create_dir(&path[..end])?;
        }
        file_system.root_dir().create_file(path)?.write_all(bytes)?;
    }
    file_system.unmount()?;
    Ok(volume.into_inner())
}
