//! Pieces of the results that commands print.

/// A fraction to four places, or a dash if it was not computed.
pub fn figure(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.4}"))
}

/// A line to end a result with, unless it is exact.
pub fn caveat(eval_fanout: Option<u32>) -> String {
    let line = |fanout| {
        format!("\nsampled, not exact: inference read at most {fanout} of each node's neighbours")
    };
    eval_fanout.map(line).unwrap_or_default()
}
