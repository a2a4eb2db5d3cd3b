use vrgnn::backend::{Arrangement, Precision};
use vrgnn::check::gemm::Product;
use vrgnn::check::{adam, bias_gradient, dropout, gemm, layer_norm, loss, rearrange, rounded};
use vrgnn::data::padded;

use super::{masked, rows_of};
use crate::oracle::functions::*;

pub fn dropout(case: &dropout::Case) -> Vec<Row> {
    let dropout::Shape { rows, width, by_node, half, .. } = case.shape;
    let mut output = vec![];
    for r in 0..rows.live {
        let source = widen(case.source.row(if by_node { case.step.nodes[r] as usize } else { r }));
        let copied = masked(source, case.mask, &case.step, r, half.unwrap_or(0) * padded(width));
        let kept = |half: usize| widen(&case.before.row(r)[half * padded(width)..][..width]);
        output.extend(match half {
            None => copied,
            Some(0) => [copied, kept(1)].concat(),
            Some(_) => [kept(0), copied].concat(),
        });
    }
    vec![output]
}

pub fn gemm(case: &gemm::Case) -> Vec<Row> {
    let gemm::Shape { product, inputs, outputs, activation, dropout, .. } = case.shape;
    let (input, gradient) = (rows_of(&case.input), rows_of(&case.gradient));
    let bias = widen(case.parameters.bias.row(0));
    let mut weight = rows_of(&case.parameters.weight);
    // Products read the weights in the activations' precision.
    weight.iter_mut().flatten().for_each(|w| *w = rounded(*w as f32, case.input.precision).into());
    let through_mask = |(r, row)| masked(row, case.mask, &case.step, r, 0);
    match product {
        Product::Forward | Product::Logits => {
            let forward = |x: &Row| {
                let linear = weight.iter().zip(&bias).map(|(w, b)| dot(x, w) + b);
                linear.map(|y| activation.map_or(y, |a| activate(a, y))).collect()
            };
            vec![input.iter().map(forward).enumerate().flat_map(through_mask).collect()]
        }
        Product::InputGradient => {
            let backward = |(g, x): (&Row, &Row)| {
                let mut sum = vec![0.0; inputs];
                g.iter().zip(&weight).for_each(|(&g, w)| add_scaled(&mut sum, g, w));
                let gate =
                    |x: f64| activation.map_or(1.0, |a| slope(a, x * f64::from(1.0 - dropout)));
                sum.iter().zip(x).map(|(sum, &x)| sum * gate(x)).collect()
            };
            let rows = gradient.iter().zip(&input).map(backward);
            vec![rows.enumerate().flat_map(through_mask).collect()]
        }
        Product::WeightGradient => {
            let (mut of_weight, mut of_bias) =
                (vec![vec![0.0; inputs]; outputs], vec![0.0; outputs]);
            for (g, x) in gradient.iter().zip(&input) {
                of_weight.iter_mut().zip(g).for_each(|(sum, &g)| add_scaled(sum, g, x));
                add_scaled(&mut of_bias, 1.0, g);
            }
            vec![of_weight.concat(), of_bias]
        }
    }
}

pub fn bias_gradient(case: &bias_gradient::Case) -> Vec<Row> {
    let mut sum = vec![0.0; case.shape.width];
    rows_of(&case.gradient).iter().for_each(|row| add_scaled(&mut sum, 1.0, row));
    vec![sum]
}

pub fn rearrange(case: &rearrange::Case) -> Vec<Row> {
    let rearrange::Shape { lens: [outputs, parts, inputs], from, to, has_shadow, adds } =
        case.shape;
    let before = vec![rearrange::UNTOUCHED; case.from.len()];
    let mut after = before.clone();
    for index in 0..outputs * parts * inputs {
        let place = |Arrangement { start, steps }| {
            start
                + index / inputs / parts * steps[0]
                + index / inputs % parts * steps[1]
                + index % inputs * steps[2]
        };
        after[place(to)] = case.from[place(from)] + if adds { rearrange::UNTOUCHED } else { 0.0 };
    }
    let shadow = if has_shadow {
        after.iter().map(|&value| rounded(value, Precision::Bf16)).collect()
    } else {
        before
    };
    vec![widen(&after), widen(&shadow)]
}

pub fn layer_norm(case: &layer_norm::Case) -> Vec<Row> {
    let layer_norm::Shape { backward, width, activation, .. } = case.shape;
    let (weight, bias) = (widen(case.parameters.weight.row(0)), widen(case.parameters.bias.row(0)));
    let output_of = |normalized: &Row| -> Row {
        (0..width).map(|j| activate(activation, normalized[j] * weight[j] + bias[j])).collect()
    };
    if !backward {
        let (mut output, mut means, mut inverse_deviations) = (vec![], vec![], vec![]);
        for (r, x) in rows_of(&case.input).iter().enumerate() {
            let statistics = norm_statistics(x);
            output.extend(masked(
                output_of(&normalize(x, statistics)),
                case.mask,
                &case.step,
                r,
                0,
            ));
            means.push(statistics[0]);
            inverse_deviations.push(statistics[1]);
        }
        return vec![output, means, inverse_deviations];
    }
    let (mut of_input, mut of_weight, mut of_bias) = (vec![], vec![0.0; width], vec![0.0; width]);
    for (r, x) in rows_of(&case.input).iter().enumerate() {
        let statistics = case.statistics[r].map(f64::from);
        let normalized = normalize(x, statistics);
        let mut gradient = widen(case.gradient.row(r));
        for (j, y) in output_of(&normalized).into_iter().enumerate() {
            gradient[j] *= slope(activation, y);
            of_weight[j] += gradient[j] * normalized[j];
            of_bias[j] += gradient[j];
            gradient[j] *= weight[j];
        }
        of_input.extend(normalize_backward(&normalized, statistics[1], &gradient));
    }
    vec![of_input, of_weight, of_bias]
}

pub fn loss(case: &loss::Case) -> Vec<Row> {
    let weights = case.class_weights.as_deref().map(widen);
    let (logits, total) = (rows_of(&case.logits), case.shape.total_weight.map(f64::from));
    let (loss, gradient) =
        mean_loss(&logits, &case.step.nodes, &case.labels, weights.as_deref(), total);
    vec![vec![loss], gradient.concat()]
}

pub fn adam(case: &adam::Case) -> Vec<Row> {
    let adam::Shape { start, step, learning_rate, weight_decay, .. } = case.shape;
    let mut state = Optimized {
        weights: widen(&case.weights),
        first_moments: widen(&case.first_moments),
        second_moments: widen(&case.second_moments),
    };
    let number = f64::from(step) + 1.0;
    let rates = Rates { number, learning_rate: learning_rate.into(), decay: weight_decay.into() };
    for (index, &gradient) in case.gradients.iter().enumerate().skip(start) {
        state.update_one(index, gradient.into(), rates);
    }
    vec![state.weights, state.first_moments, state.second_moments]
}
