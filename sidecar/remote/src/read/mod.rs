//! Remote read: the request, and both kinds of response.

mod histogram;
mod labels;
mod request;
mod sampled;
mod snappy;
mod streamed;

pub use labels::Labels;
pub use request::{LabelMatcher, MatcherKind, ReadQuery, ReadRequest, ResponseType};
pub use sampled::SampledResponse;
pub use snappy::ResponseTooLarge;
pub use streamed::{FrameChanged, FrameSender, FrameSurvey, WireEncoding, append_frame};
