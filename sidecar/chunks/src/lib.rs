//! Samples, native histograms and Prometheus's chunk encodings.
