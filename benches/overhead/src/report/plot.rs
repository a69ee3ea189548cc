//! Each ratio as a dot, with a line between its quartiles, over a grey bar for the noise. A panel for each suite and measure.

use crate::figure::{Figure, Spread, Verdict};

const COLUMNS: usize = 2;
const PANEL_WIDTH: f64 = 560.0;
const LABEL_WIDTH: f64 = 240.0;
const AXIS_WIDTH: f64 = 290.0;
const ROW: f64 = 16.0;
/// The axis is logarithmic, so that half and double lie as far from 1.
const TICKS: [f64; 7] = [0.25, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0];

/// `None` if nothing was compared.
pub fn render(groups: &[Vec<&Figure>]) -> Option<String> {
    // CPU per GiB has the ratios of CPU per request, and pooled rounds have no spread.
    let plotted = |group: &&Vec<&Figure>| {
        let name = group[0].measure.name;
        group[0].ratio.is_some() && name != "CPU per GiB" && !name.ends_with("together")
    };
    let groups: Vec<_> = groups.iter().filter(plotted).collect();
    let (mut body, mut top) = (String::new(), 0.0);
    for row in groups.chunks(COLUMNS) {
        for (column, group) in row.iter().enumerate() {
            let left = column as f64 * PANEL_WIDTH;
            body += &format!(
                "<g transform='translate({left} {top})'>\n{}</g>\n",
                panel(group)
            );
        }
        top += ROW * (5 + row.iter().map(|group| group.len()).max()?) as f64;
    }
    let width = COLUMNS as f64 * PANEL_WIDTH;
    (!groups.is_empty()).then(|| {
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {top}' width='{width}' \
            height='{top}' font-family='sans-serif' font-size='11'>\n\
            <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
        )
    })
}

fn x(ratio: f64) -> f64 {
    (LABEL_WIDTH + AXIS_WIDTH * (ratio.log2().clamp(-2.0, 2.0) + 2.0) / 4.0).round()
}

fn text(x: f64, y: f64, style: &str, text: &str) -> String {
    format!("<text x='{x}' y='{y}' {style}>{text}</text>\n")
}

fn line((x1, y1): (f64, f64), (x2, y2): (f64, f64), style: &str) -> String {
    format!("<line x1='{x1}' y1='{y1}' x2='{x2}' y2='{y2}' {style}/>\n")
}

fn panel(group: &[&Figure]) -> String {
    let Figure {
        suite,
        measure,
        series,
        ..
    } = group[0];
    let names: Vec<_> = series.iter().rev().take(2).map(|it| &*it.name).collect();
    let mut title = format!("{suite}: {}, {}", measure.name, names.join(" over "));
    let (top, bottom) = (2.0 * ROW, ROW * (group.len() + 3) as f64);
    let upright = |at: f64, style: &str| line((x(at), top), (x(at), bottom), style);
    let mut svg = String::new();
    for tick in TICKS {
        svg += &upright(
            tick,
            if tick == 1.0 {
                "stroke='#555'"
            } else {
                "stroke='#e4e4e4'"
            },
        );
        svg += &text(
            x(tick),
            bottom + 13.0,
            "text-anchor='middle'",
            &tick.to_string(),
        );
    }
    if measure.target.is_some() {
        title += " (red tick: the bound)";
    }
    svg += &text(12.0, 22.0, "font-size='12' font-weight='bold'", &title);
    for (row, figure) in group.iter().enumerate() {
        let y = ROW * (row + 3) as f64;
        svg += &text(
            LABEL_WIDTH - 12.0,
            y + 4.0,
            "text-anchor='end'",
            &figure.case,
        );
        let Some(Spread { low, median, high }) = figure.ratio else {
            continue;
        };
        if let Some(target) = figure.measure.target {
            let at = x(target.must);
            svg += &line((at, y - 6.0), (at, y + 6.0), "stroke='#c0392b'");
        }
        if let Some(noise) = figure.noise {
            svg += &line(
                (x(noise.low), y),
                (x(noise.high), y),
                "stroke='#ccc' stroke-width='9'",
            );
        }
        let colour = match figure.verdict {
            Some(Verdict::Missed) => "#c0392b",
            _ => "#1f5fa8",
        };
        svg += &line(
            (x(low), y),
            (x(high), y),
            &format!("stroke='{colour}' stroke-width='2'"),
        );
        svg += &format!(
            "<circle cx='{}' cy='{y}' r='3.5' fill='{colour}'/>\n",
            x(median)
        );
    }
    svg
}
