use vrgnn::check::batch_norm::{Case, Pass, Shape};

use super::masked;
use crate::oracle::functions::{
    Row, activate, dot, norm_statistics, normalize, normalize_backward, slope,
};

/// Batch norm is layer norm along a column, so each column is worked out as a row.
pub fn batch_norm(case: &Case) -> Vec<Row> {
    let Shape { pass, rows, width, activation, .. } = case.shape;
    let count = rows.live as f64;
    let mut columns = vec![];
    let mut figures = [(); 4].map(|()| Row::new());
    for j in 0..width {
        let column = |table: &vrgnn::check::Table| {
            Row::from_iter((0..table.rows.live).map(|r| f64::from(table.row(r)[j])))
        };
        let input = column(&case.input);
        let weight = column(&case.parameters.weight)[0];
        let bias = column(&case.parameters.bias)[0];
        let mut running = column(&case.running);
        let statistics = match pass {
            Pass::Evaluation => [running[0], (running[1] + 1e-5).sqrt().recip()],
            Pass::Backward => column(&case.statistics).try_into().unwrap(),
            _ => norm_statistics(&input),
        };
        let normalized = normalize(&input, statistics);
        let output =
            Row::from_iter(normalized.iter().map(|n| activate(activation, n * weight + bias)));

        let of_column = if pass == Pass::Backward {
            let gated = column(&case.gradient)
                .into_iter()
                .zip(output)
                .map(|(g, y)| g * slope(activation, y));
            let gated = Row::from_iter(gated);
            columns.push(normalize_backward(&normalized, weight * statistics[1], &gated));
            vec![dot(&gated, &normalized), gated.iter().sum()]
        } else {
            if pass == Pass::Training && rows.live > 1 {
                let unbiased =
                    input.iter().map(|x| (x - statistics[0]).powi(2)).sum::<f64>() / (count - 1.0);
                running =
                    vec![0.9 * running[0] + 0.1 * statistics[0], 0.9 * running[1] + 0.1 * unbiased];
            }
            columns.push(output);
            [statistics.to_vec(), running].concat()
        };
        figures.iter_mut().zip(of_column).for_each(|(all, figure)| all.push(figure));
    }
    let row =
        |r| masked(columns.iter().map(|column| column[r]).collect(), case.mask, &case.step, r, 0);
    let output = (0..rows.live).flat_map(row).collect();
    let [first, second, means, variances] = figures;
    match pass {
        Pass::Evaluation => vec![output],
        Pass::Backward => vec![output, first, second],
        _ => vec![output, first, second, [means, variances].concat()],
    }
}
