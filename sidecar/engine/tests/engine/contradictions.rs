//! Log records whose checksums hold, but which no store would have written.

use crate::support::*;
use crc_fast::crc32_iscsi as checksum;
use std::path::Path;
use tenantstore_engine::fs::FileSystem;

fn varint(value: u32) -> [u8; 5] {
    [0, 7, 14, 21, 28].map(|shift| (value >> shift) as u8 & 0x7f | if shift < 28 { 0x80 } else { 0 })
}

/// A record that defines the series `up` once for each number.
fn definitions(numbers: &[u32]) -> Vec<u8> {
    let mut record = [&b"\0\x01\x08__name__\x02up"[..], &[numbers.len() as u8]].concat();
    numbers.iter().for_each(|&number| record.extend([&varint(number)[..], &[1, 0]].concat()));
    [record, vec![0; 3]].concat()
}

fn with_log(rig: Rig, records: &[Vec<u8>]) -> Rig {
    rig.restart(|rig| {
        let (fs, path) = (rig.fs.kill(), Path::new("/data/log/00000001.log"));
        for record in records {
            let offset = fs.map(path).unwrap().len() as u64;
            let header = [&[0xa5][..], &(record.len() as u32).to_le_bytes(), &checksum(record).to_le_bytes()].concat();
            let sum = checksum(&[&offset.to_le_bytes(), &header[..]].concat()).to_le_bytes();
            fs.open(path).unwrap().write_at(offset, &[&header[..], &sum, record, &[0xa5]].concat()).unwrap();
        }
        fs
    })
}

#[test]
fn a_record_that_defines_one_series_twice_leaves_one() {
    let rig = with_log(Rig::new(window(0)), &[definitions(&[0, 1])]);
    rig.write(&[("up", float(T0, 1.0))]);
    assert_eq!((rig.numbers("up"), rig.engine.problems()), (vec![(0, 1.0)], vec![]));
}

#[test]
fn a_series_number_that_the_memory_could_not_have_held_is_damage() {
    // Each step is small, and the numbers would take 1.4 GB in the end.
    let records: Vec<_> = (1..=100).map(|step| definitions(&[step * 100_000])).collect();
    let rig = with_log(Rig::new(settings(|settings| settings.memory.start_bytes = 16 << 20)), &records);
    assert_eq!(rig.engine.stats().head_series, 1);
    assert!(rig.engine.problems()[0].contains("too high for the store's memory"), "{:?}", rig.engine.problems());
}
