//! How much each term counts in the loss. An outcome is a class, or the no or the yes of a label's column.

#[derive(Clone, Default)]
pub struct OutcomeWeights(Option<Vec<f32>>);

impl OutcomeWeights {
    /// Each run of `rivals` outcomes shares its total equally among those that occur.
    pub fn balanced(outcomes: impl Iterator<Item = usize>, count: usize, rivals: usize) -> Self {
        let mut counts = vec![0u32; count];
        outcomes.for_each(|outcome| counts[outcome] += 1);
        let mut weights = Vec::new();
        for counts in counts.chunks(rivals) {
            let total = counts.iter().sum::<u32>() as f32;
            let present = counts.iter().filter(|&&count| count > 0).count() as f32;
            let weight =
                |&count: &u32| if count == 0 { 1.0 } else { total / (present * count as f32) };
            weights.extend(counts.iter().map(weight));
        }
        OutcomeWeights(Some(weights))
    }

    /// `None` if all are 1.
    pub fn listed(&self) -> Option<&[f32]> {
        self.0.as_deref()
    }

    pub fn of(&self, outcome: usize) -> f64 {
        self.listed().map_or(1.0, |weights| weights[outcome].into())
    }
}
