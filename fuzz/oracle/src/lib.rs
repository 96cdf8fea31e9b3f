//! Random remote write and read messages, and what prost decodes from them. The protocol tests and the fuzz targets
//! compare our own decoders with that.

#![allow(missing_docs, reason = "most items are named after the protobuf messages and fields that they stand for")]

pub mod events;
pub mod generate;
pub mod meaning;
