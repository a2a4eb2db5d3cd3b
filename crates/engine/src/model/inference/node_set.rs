//! Nodes that an operation can take as its rows.

/// Distinct nodes in ascending order. Operations need distinct rows, and a user's list may repeat.
#[derive(Clone, Default)]
pub struct NodeSet(Vec<u32>);

impl NodeSet {
    pub fn new(mut nodes: Vec<u32>) -> Self {
        nodes.sort_unstable();
        nodes.dedup();
        NodeSet(nodes)
    }

    /// # Panics
    /// If the node is not in the set.
    pub fn row_of(&self, node: u32) -> usize {
        self.0.binary_search(&node).expect("the node is in the set")
    }
}

impl std::ops::Deref for NodeSet {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}
