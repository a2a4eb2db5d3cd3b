//! Refuses the options of import that the chosen task has no use for.

use anyhow::{Result, bail};
use vrgnn_store::options::set_flags;

use super::Importer;

impl Importer<'_> {
    pub(super) fn refuse_flags_of_other_task(&self) -> Result<()> {
        const OF_LABELS: [&str; 9] = [
            "label",
            "label-file",
            "regression",
            "multi-label",
            "stratify",
            "split-column",
            "train-nodes",
            "val-nodes",
            "test-nodes",
        ];
        const OF_LINKS: [&str; 3] = ["link-kind", "val-edges", "test-edges"];
        let given = set_flags(self.given);
        let (others, remedy): (&[&str], _) = match self.rules.is_of_links() {
            true => (
                &OF_LABELS,
                "is about labels, which --task links does not use; drop one of the two",
            ),
            false => (&OF_LINKS, "is about links; add --task links"),
        };
        match others.iter().find(|&&flag| given.contains_key(flag)) {
            Some(flag) => bail!("--{flag} {remedy}"),
            None => Ok(()),
        }
    }
}
