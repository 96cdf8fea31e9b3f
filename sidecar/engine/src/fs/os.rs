//! The operating system's file system.

use super::{Entry, File, FileSystem, Volume, unless_missing};
use bytes::Bytes;
use std::fmt::Debug;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{fs, io};

/// Real files.
#[derive(Debug, Clone, Copy, Default)]
pub struct OsFileSystem;

impl File for fs::File {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

impl FileSystem for OsFileSystem {
    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        // Truncating would also empty the file under its other names and under its maps.
        unless_missing(fs::remove_file(path))?;
        Ok(Box::new(fs::File::create_new(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::options().write(true).open(path)?))
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        let file = fs::File::open(path)?;
        // SAFETY: the map is read-only, and the mapped bytes do not change while they are read. The lock on the data
        // folder keeps other stores out, and the engine only appends to a mapped file or writes the same bytes again.
        let map = unsafe { memmap2::Mmap::map(&file)? };
        Ok(Bytes::from_owner(map))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            // Background work may remove a file between the two calls.
            let Some(metadata) = unless_missing(fs::metadata(entry.path()))? else { continue };
            let (name, is_dir) = (entry.file_name().to_string_lossy().into_owned(), metadata.is_dir());
            entries.push(Entry { name, is_dir, bytes: if is_dir { 0 } else { metadata.len() } });
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir(dir).or_else(|error| if dir.is_dir() { Ok(()) } else { Err(error) })
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let Some(metadata) = unless_missing(fs::symlink_metadata(path))? else { return Ok(()) };
        if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    }

    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Debug + Send + Sync>> {
        // The folder itself is locked, so that no file is needed and a full or refused folder stays untouched.
        let folder = fs::File::open(dir)?;
        folder.try_lock()?;
        Ok(Box::new(folder))
    }

    fn volume(&self, dir: &Path) -> io::Result<Volume> {
        let stat = rustix::fs::statvfs(dir)?;
        Ok(Volume {
            total_bytes: stat.f_blocks.saturating_mul(stat.f_frsize),
            available_bytes: stat.f_bavail.saturating_mul(stat.f_frsize),
        })
    }
}
