//! Numbers, sizes and lists as messages give them.

use std::fmt::Display;

use indicatif::HumanCount;

/// "1 node", "1,200 nodes", "3 classes".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", HumanCount(count))
}

/// "3 undirected edges" for six stored ones, unless the graph is directed.
pub fn counted_edges(stored: usize, directed: bool) -> String {
    if directed { counted(stored, "directed edge") } else { counted(stored / 2, "undirected edge") }
}

/// "8 features", or "900 features (sparse, 40 values)" for sparse ones with that many values.
pub fn counted_features(width: usize, sparse_values: Option<usize>) -> String {
    counted(width, "feature") + &sparsity(sparse_values)
}

/// What follows the number of features: nothing for dense ones.
pub(super) fn sparsity(sparse_values: Option<usize>) -> String {
    sparse_values
        .map(|values| format!(" (sparse, {})", counted(values, "value")))
        .unwrap_or_default()
}

/// Text from a file, in backticks: cut short, and with no character that a terminal would obey.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 60;
    let text = String::from_utf8_lossy(text.as_ref());
    let visible =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let shown: String = text.chars().take(SHOWN).map(visible).collect();
    format!("`{shown}{}`", if text.chars().nth(SHOWN).is_some() { "…" } else { "" })
}

/// The first few items and the last, with commas between.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 12;
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.last() {
        Some(last) if items.len() > SHOWN => format!("{}, … {last}", items[..SHOWN - 1].join(", ")),
        _ => items.join(", "),
    }
}
