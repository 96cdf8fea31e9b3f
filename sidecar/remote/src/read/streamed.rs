//! The streamed response: frames of a varint length, a big-endian CRC-32C and a message.
//!
//! | Message | Fields |
//! | --- | --- |
//! | frame | 1 series, 2 query index |
//! | series | 1 labels, 2 chunks |
//! | label | 1 name, 2 value |
//! | chunk | 1 first time, 2 last time, 3 encoding, 4 data |

use tenantstore_chunks::{ChunkList, ChunkView};

use crate::protobuf::encode::{
    bytes_len, delimited_len, put_bytes, put_header, put_uint, put_varint, uint_len, varint_len,
};

const CHECKSUM_LEN: usize = 4;

/// Appends one frame that holds one whole series. Its `labels` are already in protobuf, and its chunks must be
/// in time order, without overlap.
///
/// Prometheus reads only the first series of a frame, and does not rejoin a series that spans several.
pub fn append_frame(out: &mut Vec<u8>, query_index: usize, labels: &[u8], chunks: &ChunkList) {
    let query_index = query_index as u64;
    let series_len = labels.len() + chunks.iter().map(|chunk| delimited_len(chunk_len(chunk))).sum::<usize>();
    let message_len = delimited_len(series_len) + uint_len(query_index);
    out.reserve(varint_len(message_len as u64) + CHECKSUM_LEN + message_len);
    put_varint(out, message_len as u64);
    out.extend_from_slice(&[0; CHECKSUM_LEN]);
    let message_start = out.len();
    put_header(out, 1, series_len);
    out.extend_from_slice(labels);
    for chunk in chunks.iter() {
        put_header(out, 2, chunk_len(chunk));
        put_uint(out, 1, chunk.range.min_ms.cast_unsigned());
        put_uint(out, 2, chunk.range.max_ms.cast_unsigned());
        put_uint(out, 3, chunk.encoding as u64);
        put_bytes(out, 4, chunk.data);
    }
    put_uint(out, 2, query_index);
    let checksum = crc_fast::crc32_iscsi(&out[message_start..]);
    out[message_start - CHECKSUM_LEN..message_start].copy_from_slice(&checksum.to_be_bytes());
}

fn chunk_len(chunk: ChunkView<'_>) -> usize {
    uint_len(chunk.range.min_ms.cast_unsigned())
        + uint_len(chunk.range.max_ms.cast_unsigned())
        + uint_len(chunk.encoding as u64)
        + bytes_len(chunk.data)
}
