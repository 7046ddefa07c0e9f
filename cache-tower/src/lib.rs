//! HTTP and gRPC caching as a tower layer.
