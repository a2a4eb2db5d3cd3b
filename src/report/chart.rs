//! Plots as SVG. They have no background, and every colour is a mid-tone that shows on white and
//! on black, so that a file works wherever it is put.

use anyhow::Result;
use maud::{Markup, PreEscaped, Render, html};
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::table::rounded;

const WIDTH: i32 = 560;
const PLOT_HEIGHT: i32 = 300;
const LINE_HEIGHT: i32 = 20;
/// Of an average letter, with room to spare: the reader's font is not known.
const LETTER_WIDTH: i32 = 8;
const LONGEST_LABEL: usize = 24;
const MOST_POINTS: usize = 500;
/// style.css replaces it with the page's own colour.
const INK: RGBColor = RGBColor(0x76, 0x7d, 0x87);
const PALETTE: [RGBColor; 10] = [
    RGBColor(0x3b, 0x82, 0xf6),
    RGBColor(0xe8, 0x71, 0x0a),
    RGBColor(0x16, 0xa3, 0x4a),
    RGBColor(0xe1, 0x37, 0x4b),
    RGBColor(0x9b, 0x5d, 0xe5),
    RGBColor(0x0e, 0xae, 0xc4),
    RGBColor(0xc9, 0xa2, 0x00),
    RGBColor(0xec, 0x6f, 0xb9),
    RGBColor(0x9c, 0x6b, 0x4a),
    RGBColor(0x84, 0x8c, 0x96),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Point = (f64, f64);

pub struct Figure {
    /// Its name in a folder of results.
    pub file: &'static str,
    title: String,
    pub svg: String,
}

impl Render for Figure {
    fn render(&self) -> Markup {
        // The SVG back end has escaped all text.
        html! { figure role="img" aria-label=(self.title) { (PreEscaped(&self.svg)) } }
    }
}

fn font(size: u32, horizontal: HPos) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK).pos(Pos::new(horizontal, VPos::Center))
}

fn shortened(name: &str) -> String {
    match name.char_indices().nth(LONGEST_LABEL) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}

fn width_of(label: &str) -> i32 {
    label.chars().count() as i32 * LETTER_WIDTH
}

/// How the nth series is drawn: past the palette, the colours come again with thinner lines.
fn pen(index: usize) -> ShapeStyle {
    PALETTE[index % PALETTE.len()].stroke_width(if index < PALETTE.len() { 2 } else { 1 })
}

/// Draws a title and a legend, and has `plot` fill the area below them.
fn figure(
    (file, title): (&'static str, &str),
    legend: &[(&str, ShapeStyle)],
    plot_height: i32,
    plot: impl FnOnce(&Area) -> Result<()>,
) -> Result<Figure> {
    const SWATCH: i32 = 20;
    let (mut keys, mut x, mut y) = (Vec::new(), WIDTH, 14);
    for &(name, style) in legend {
        let label = shortened(name);
        let width = SWATCH + width_of(&label) + 16;
        if x + width > WIDTH {
            (x, y) = (8, y + LINE_HEIGHT);
        }
        keys.push((label, style, x, y + 4));
        x += width;
    }
    let (mut svg, top) = (String::new(), y + LINE_HEIGHT);
    {
        let size = (WIDTH as u32, (top + plot_height) as u32);
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let bold = ("sans-serif", 18, FontStyle::Bold).into_font().color(&INK);
        area.draw_text(title, &bold.pos(Pos::new(HPos::Left, VPos::Center)), (8, 14))?;
        for (label, style, x, y) in keys {
            let swatch = vec![(x, y), (x + SWATCH - 5, y)];
            area.draw(&PathElement::new(swatch, style.stroke_width(2 * style.stroke_width)))?;
            area.draw_text(&label, &font(15, HPos::Left), (x + SWATCH, y))?;
        }
        plot(&area.margin(top, 0, 0, 0))?;
        area.present()?;
    }
    Ok(Figure { file, title: title.to_owned(), svg })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Across {
    Epochs,
    Layers,
    /// On a logarithmic scale, because variants differ in speed by large factors.
    Seconds,
}

pub struct Curves<'a> {
    pub across: Across,
    pub series: Vec<(&'a str, Vec<Point>)>,
    /// A horizontal line, and its name.
    pub level: Option<(&'a str, f64)>,
    /// Whether the first tenth of each curve may leave the plot, so that the rest can be told apart.
    pub zoom: bool,
}

impl Curves<'_> {
    /// `None` if there is no point to show.
    pub fn draw(mut self, name: (&'static str, &str)) -> Result<Option<Figure>> {
        for (_, points) in &mut self.series {
            points.retain(|&(x, y)| x > 0.0 && x.is_finite() && y.is_finite());
        }
        let points = |tenths: usize| {
            self.series.iter().flat_map(move |(_, points)| &points[points.len() * tenths / 10..])
        };
        let Some((_, right)) = extent(points(0).map(|point| point.0)) else { return Ok(None) };
        let heights = points(self.zoom.into()).map(|point| point.1);
        let (low, high) =
            extent(heights.chain(self.level.map(|level| level.1))).unwrap_or_default();
        let margin = (0.06 * (high - low)).max(1e-3 * high.abs()).max(1e-6);
        let heights = (low - margin, high + margin);

        let series = self.series.iter().enumerate().filter(|(_, (_, points))| !points.is_empty());
        let mut legend: Vec<_> = series.map(|(index, (name, _))| (*name, pen(index))).collect();
        legend.retain(|(name, _)| !name.is_empty());
        let drawn = figure(name, &legend, PLOT_HEIGHT, |area| match self.across {
            Across::Epochs | Across::Layers => {
                let right = right.max(2.0);
                self.plot(area, 0.0..right, (0.0, right), heights)
            }
            Across::Seconds => {
                let shown = |(_, points): &(_, Vec<Point>)| match clipped(points, heights).first() {
                    Some(run) => Some(run[0].0),
                    None => points.first().map(|point| point.0),
                };
                let left = self.series.iter().filter_map(shown).fold(right, f64::min);
                let (left, right) = (left / 1.6, right * 1.6);
                let axis = (left..right).log_scale().with_key_points(ticks(left, right));
                self.plot(area, axis, (left, right), heights)
            }
        });
        drawn.map(Some)
    }

    fn plot<X>(&self, area: &Area, axis: X, (left, right): Point, (low, high): Point) -> Result<()>
    where
        X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let mut chart = ChartBuilder::on(area)
            .margin(6)
            .margin_right(18)
            .x_label_area_size(40)
            .y_label_area_size(54)
            .build_cartesian_2d(axis, low..high)?;
        let decimals = (1.0 - (high - low).log10()).ceil().clamp(0.0, 7.0) as usize;
        let (caption, ticks) = match self.across {
            Across::Epochs => ("epoch", (right as usize + 1).min(8)),
            Across::Layers => ("layer", (right as usize + 1).min(12)),
            Across::Seconds => ("seconds of training (logarithmic)", 8),
        };
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(INK.mix(0.2))
            .axis_style(INK.mix(0.7))
            .label_style(font(15, HPos::Center))
            .x_desc(caption)
            .x_labels(ticks)
            .y_labels(7)
            .x_label_formatter(&|x| ((x * 1e9).round() / 1e9).to_string())
            .y_label_formatter(&|y| format!("{y:.decimals$}"))
            .draw()?;
        for (index, (_, points)) in self.series.iter().enumerate() {
            let stride = points.len().div_ceil(MOST_POINTS).max(1);
            let thinned: Vec<_> = points.iter().rev().step_by(stride).rev().copied().collect();
            if let [point] = thinned[..] {
                chart.draw_series([Circle::new(point, 4, pen(index).filled())])?;
            }
            let runs = clipped(&thinned, (low, high));
            chart.draw_series(runs.into_iter().map(|run| PathElement::new(run, pen(index))))?;
        }
        if let Some((name, level)) = self.level {
            let ends = [(left, level), (right, level)];
            chart.draw_series(DashedLineSeries::new(ends, 5, 4, INK.stroke_width(1)))?;
            let label = Text::new(name.to_owned(), (6, -9), font(14, HPos::Left));
            chart.draw_series([EmptyElement::at(ends[0]) + label])?;
        }
        Ok(())
    }
}

/// At 1, 2 and 5 times each power of ten, or at the powers alone if those would crowd the axis.
fn ticks(left: f64, right: f64) -> Vec<f64> {
    let steps: &[f64] = if right / left < 1e3 { &[1.0, 2.0, 5.0] } else { &[1.0] };
    let powers = left.log10().floor() as i32..=right.log10() as i32;
    let all = powers.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
    all.filter(|tick| (left..=right).contains(tick)).collect()
}

fn extent(values: impl Iterator<Item = f64>) -> Option<Point> {
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The stretches of a line that lie between two heights. Plotters would bend the rest along the edge.
fn clipped(points: &[Point], (low, high): Point) -> Vec<Vec<Point>> {
    let mut runs: Vec<Vec<Point>> = Vec::new();
    for (&(x0, y0), &(x1, y1)) in points.iter().zip(points.iter().skip(1)) {
        if y0.max(y1) < low || y0.min(y1) > high {
            continue;
        }
        let inside = |(x, y): Point| match y.clamp(low, high) {
            edge if edge == y => (x, y),
            edge => (x0 + (x1 - x0) * (edge - y0) / (y1 - y0), edge),
        };
        let (start, end) = (inside((x0, y0)), inside((x1, y1)));
        match runs.last_mut() {
            Some(run) if run.last() == Some(&start) => run.push(end),
            _ => runs.push(vec![start, end]),
        }
    }
    runs
}

/// Points or a line between two measures.
pub struct Plane<'a> {
    pub captions: [&'a str; 2],
    pub points: Vec<Point>,
    pub is_joined: bool,
    /// A dashed line that shows what a perfect or a blind model would give.
    pub guide: [Point; 2],
}

impl Plane<'_> {
    /// `None` if there is no point to show.
    pub fn draw(self, name: (&'static str, &str)) -> Result<Option<Figure>> {
        let values = self.points.iter().chain(&self.guide).flat_map(|&(x, y)| [x, y]);
        let Some((low, high)) = extent(values).filter(|_| !self.points.is_empty()) else {
            return Ok(None);
        };
        let margin = (0.03 * (high - low)).max(1e-6 * high.abs()).max(1e-9);
        let range = low - margin..high + margin;
        let drawn = figure(name, &[], PLOT_HEIGHT, |area| {
            let mut chart = ChartBuilder::on(area)
                .margin(6)
                .margin_right(18)
                .x_label_area_size(40)
                .y_label_area_size(74)
                .build_cartesian_2d(range.clone(), range)?;
            let tick = |value: &f64| ((value * 1e9).round() / 1e9 + 0.0).to_string();
            chart
                .configure_mesh()
                .max_light_lines(0)
                .bold_line_style(INK.mix(0.2))
                .axis_style(INK.mix(0.7))
                .label_style(font(15, HPos::Center))
                .x_desc(self.captions[0])
                .y_desc(self.captions[1])
                .x_labels(6)
                .y_labels(6)
                .x_label_formatter(&tick)
                .y_label_formatter(&tick)
                .draw()?;
            chart.draw_series(DashedLineSeries::new(self.guide, 5, 4, INK.stroke_width(1)))?;
            if self.is_joined {
                let stride = self.points.len().div_ceil(MOST_POINTS);
                let thinned = Vec::from_iter(self.points.iter().copied().step_by(stride));
                chart.draw_series([PathElement::new(thinned, pen(0))])?;
            } else {
                chart.draw_series(
                    self.points
                        .iter()
                        .map(|&point| Circle::new(point, 2, PALETTE[0].mix(0.45).filled())),
                )?;
            }
            Ok(())
        });
        drawn.map(Some)
    }
}

/// Horizontal bars, two to a name.
pub struct Bars<'a> {
    pub kinds: [&'a str; 2],
    pub groups: Vec<(&'a str, [f64; 2])>,
    /// A vertical line, and its name.
    pub level: Option<(&'a str, f64)>,
}

impl Bars<'_> {
    /// `None` if there is no bar to show.
    pub fn draw(self, name: (&'static str, &str)) -> Result<Option<Figure>> {
        const BAR: i32 = 12;
        const GROUP: i32 = 2 * BAR + 10;
        let values = self.groups.iter().flat_map(|(_, values)| *values);
        let Some(longest) = values.reduce(f64::max) else { return Ok(None) };
        let longest = longest.max(self.level.map_or(0.0, |level| level.1)).max(1e-3);
        let labels: Vec<_> = self.groups.iter().map(|(name, _)| shortened(name)).collect();
        let left = 24 + labels.iter().map(|label| width_of(label)).max().unwrap_or(0);
        let x = |value: f64| left + (value / longest * f64::from(WIDTH - left - 60)) as i32;
        let bottom = GROUP * labels.len() as i32 + 4;

        let legend = [0, 1].map(|kind| (self.kinds[kind], pen(kind)));
        let drawn = figure(name, &legend, bottom + LINE_HEIGHT + 4, |area| {
            let upright = |x| vec![(x, 0), (x, bottom)];
            if let Some((name, level)) = self.level {
                area.draw(&DashedPathElement::new(upright(x(level)), 4, 4, INK.mix(0.6)))?;
                let side = if x(level) < WIDTH / 2 { HPos::Left } else { HPos::Right };
                let label = format!("{name}: {}", rounded(level));
                area.draw_text(&label, &font(14, side), (x(level), bottom + 12))?;
            }
            for (group, (label, (_, values))) in labels.iter().zip(&self.groups).enumerate() {
                let top = 6 + GROUP * group as i32;
                area.draw_text(label, &font(15, HPos::Right), (left - 8, top + BAR))?;
                for (kind, &value) in values.iter().enumerate() {
                    let top = top + BAR * kind as i32;
                    let corners = [(left, top), (x(value), top + BAR - 1)];
                    area.draw(&Rectangle::new(corners, pen(kind).filled()))?;
                    let place = (x(value) + 5, top + BAR / 2);
                    area.draw_text(&format!("{value:.3}"), &font(13, HPos::Left), place)?;
                }
            }
            Ok(area.draw(&PathElement::new(upright(left), INK))?)
        });
        drawn.map(Some)
    }
}
