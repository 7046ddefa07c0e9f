//! Each target has a check of any bytes, and inputs to start from.

mod grpc;
mod headers;
mod records;
mod text;
mod urls;

pub struct Target {
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    pub fn named(name: &str) -> Self {
        match name {
            "grpc" => grpc::TARGET,
            "headers" => headers::TARGET,
            "records" => records::TARGET,
            "text" => text::TARGET,
            "urls" => urls::TARGET,
            _ => panic!("the targets are grpc, headers, records, text and urls"),
        }
    }
}
