//! The README's chart: each system's speed in the throughput group, as a multiple of Go's.

use crate::conditions::{Mode, System};
use crate::results::Results;
use anyhow::Result;
use bench_catalog::named;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const MODES: [Mode; 2] = [Mode::OneP, Mode::TwoPs];
const COLOURS: [RGBColor; 3] =
    [RGBColor(213, 94, 0), RGBColor(0, 140, 186), RGBColor(150, 150, 150)];
/// A bar's share of its row's height.
const BAR: f64 = 0.27;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// A workload's name, and the speeds of [`System::ALL`].
type Row = (&'static str, [f64; 3]);

/// The SVG, if the run had all that it shows.
pub fn draw(results: &Results, machine: &str) -> Result<Option<String>> {
    let [Some(one_p), Some(two_ps)] = MODES.map(|mode| rows(results, mode)) else {
        return Ok(None);
    };
    let fastest = one_p.iter().chain(&two_ps).flat_map(|row| row.1).fold(1.0, f64::max);
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (860, 560)).into_drawing_area();
        page.fill(&WHITE)?;
        let (heading, body) = page.split_vertically(64);
        draw_heading(&heading, machine)?;
        for ((panel, mode), rows) in
            body.split_evenly((1, 2)).iter().zip(MODES).zip([one_p, two_ps])
        {
            draw_panel(panel, mode, &rows, fastest)?;
        }
        page.present()?;
    }
    Ok(Some(svg))
}

fn rows(results: &Results, mode: Mode) -> Option<Vec<Row>> {
    let row = |name| {
        let [gokern, go, tokio] = System::ALL.map(|system| results.median(system, mode, name));
        Some((name, [go? / gokern?, 1.0, go? / tokio?]))
    };
    named("throughput").map(|workload| row(workload.name)).collect()
}

fn text(size: u32, anchor: HPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", size).into_font()).pos(Pos::new(anchor, VPos::Center))
}

fn draw_heading(area: &Area<'_>, machine: &str) -> Result<()> {
    let title = format!("Speed as a multiple of Go's, in QEMU under {machine} (longer is faster)");
    area.draw_text(&title, &text(22, HPos::Center), (430, 20))?;
    for ((system, colour), left) in System::ALL.into_iter().zip(COLOURS).zip([310, 410, 485]) {
        area.draw(&Rectangle::new([(left, 43), (left + 12, 55)], colour.filled()))?;
        area.draw_text(system.name(), &text(17, HPos::Left), (left + 18, 49))?;
    }
    Ok(())
}

fn draw_panel(area: &Area<'_>, mode: Mode, rows: &[Row], fastest: f64) -> Result<()> {
    let mut chart = ChartBuilder::on(area)
        .caption(mode.name(), ("sans-serif", 19))
        .margin(8)
        .margin_left(85)
        .margin_right(45)
        .build_cartesian_2d(0.0..fastest, rows.len() as f64..0.0)?;
    for (top, (name, speeds)) in (0..).map(f64::from).zip(rows) {
        let label = Text::new(*name, (-8, 0), text(17, HPos::Right));
        chart.draw_series([EmptyElement::at((0.0, top + 1.5 * BAR)) + label])?;
        for ((place, &speed), colour) in (0..).map(f64::from).zip(speeds).zip(COLOURS) {
            let top = top + place * BAR;
            chart
                .draw_series([Rectangle::new([(0.0, top), (speed, top + BAR)], colour.filled())])?;
            let decimals = if speed < 0.1 { 2 } else { 1 };
            let figure = Text::new(format!("{speed:.decimals$}"), (4, 0), text(14, HPos::Left));
            chart.draw_series([EmptyElement::at((speed, top + BAR / 2.0)) + figure])?;
        }
    }
    Ok(())
}
