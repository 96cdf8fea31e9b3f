//! Tests against real programs and a real cluster.
