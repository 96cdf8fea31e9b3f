//! CRC-32C, for the engine's files and the frames of remote read.

/// The CRC-32C of `bytes`.
#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if let Some(first) = bytes.first_chunk().filter(|_| bytes.len() <= short::MAX_BYTES)
        && is_x86_feature_detected!("sse4.2")
    {
        // SAFETY: the processor has the one feature that the function needs.
        return unsafe { short::checksum(first, bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}

/// Most checksums cover one chunk or a few index entries. `crc_fast` takes about twice as long for those, because it goes
/// byte by byte to an aligned address, and from 256 bytes on prepares for several streams.
#[cfg(target_arch = "x86_64")]
mod short {
    use std::arch::x86_64::_mm_crc32_u64;

    pub(super) const MAX_BYTES: usize = 1024;
    const POLYNOMIAL: u32 = 0x82f6_3b78;

    /// For each number of zero bytes, the state that they turn into the usual initial one.
    const BEFORE_ZEROS: [u32; 8] = {
        let (mut states, mut state, mut bit) = ([0; 8], u32::MAX, 0);
        while bit < 64 {
            if bit % 8 == 0 {
                states[bit / 8] = state;
            }
            state = if state >> 31 == 1 { (state ^ POLYNOMIAL) << 1 | 1 } else { state << 1 };
            bit += 1;
        }
        states
    };

    /// `first` is the start of `bytes`. Zeros in front make them whole words, so that no branch depends on the rest.
    #[target_feature(enable = "sse4.2")]
    pub(super) fn checksum(first: &[u8; 8], bytes: &[u8]) -> u32 {
        let zeros = bytes.len().wrapping_neg() % 8;
        let mut state = _mm_crc32_u64(BEFORE_ZEROS[zeros].into(), u64::from_le_bytes(*first) << (8 * zeros));
        for word in bytes[8 - zeros..].as_chunks().0 {
            state = _mm_crc32_u64(state, u64::from_le_bytes(*word));
        }
        !(state as u32)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_has_the_standard_checksum() {
        assert_eq!(super::checksum(b"123456789"), 0xe306_9283);
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..1100 {
            let bytes = Vec::from_iter((0..len).map(|_| rng.u8(..)));
            assert_eq!(super::checksum(&bytes), crc_fast::crc32_iscsi(&bytes), "{len} bytes");
        }
    }
}
