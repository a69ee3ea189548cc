//! A Markdown table for each suite and measure.

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;

use crate::figure::{Figure, Target};

pub fn render(groups: &[Vec<&Figure>]) -> String {
    let tables: Vec<_> = groups.iter().map(|group| table(group)).collect();
    tables.join("\n")
}

fn table(group: &[&Figure]) -> String {
    let first = group[0];
    let title = format!(
        "{}: {} ({})",
        first.suite, first.measure.name, first.measure.unit
    );
    let mut header = vec!["case".to_owned()];
    header.extend(first.series.iter().map(|it| it.name.clone()));
    if let Some([base, own]) = first.series.last_chunk().filter(|_| first.ratio.is_some()) {
        header.push(format!("{} / {}", own.name, base.name));
    }
    header.extend(first.noise.map(|_| "noise".to_owned()));
    if first.measure.target.is_some() {
        header.extend(["must", "aim", "meets"].map(str::to_owned));
    }
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header(header);
    for figure in group {
        let mut row = vec![figure.case.clone()];
        row.extend(figure.series.iter().map(|it| it.spread.to_string()));
        row.extend(figure.ratio.map(|it| it.to_string()));
        row.extend(figure.noise.map(|it| it.to_string()));
        if let Some(Target { must, aim }) = figure.measure.target {
            row.extend([must, aim].map(|bound| bound.to_string()));
        }
        row.extend(figure.verdict.map(|it| it.name().to_owned()));
        table.add_row(row);
    }
    format!("### {title}\n\n{table}\n")
}
