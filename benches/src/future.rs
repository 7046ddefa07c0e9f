//! The size of a cached function's future, which every caller's future contains.

use crate::contenders::with_u64_keys;
use crate::driver::origin;
use crate::report::Report;

pub fn sizes(report: &mut Report) {
    fn row<F>(name: &str, function: impl Fn(u64) -> F) -> Vec<String> {
        vec![name.to_owned(), size_of_val(&function(0)).to_string()]
    }
    let mut rows = with_u64_keys!(row, capacity: 1);
    rows.push(row("no cache", origin));
    report.table("Size of the future, u64 to u64", &["", "Bytes"], rows);
}
