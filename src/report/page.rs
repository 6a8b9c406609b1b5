//! Text for a terminal. Whatever is put on a page is escaped, so the only control codes are its own colours.

use std::{borrow::Cow, fmt};

use anstyle::Style;

pub mod style {
    use anstyle::{AnsiColor, Style};

    pub const PLAIN: Style = Style::new();
    pub const STRONG: Style = Style::new().bold();
    pub const FAINT: Style = Style::new().dimmed();
    pub const GOOD: Style = AnsiColor::Green.on_default();
    pub const WARNING: Style = AnsiColor::Yellow.on_default();
    pub const BAD: Style = AnsiColor::Red.on_default();
    pub const ACCENT: Style = AnsiColor::Cyan.on_default();
}

/// Escapes what would move the cursor, or reorder or hide text. The escapes are also valid in a JSON string.
pub fn printable(text: &str) -> Cow<'_, str> {
    let misleads = |c: char| match c {
        '\t' => false,
        '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' => true,
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => c.is_control(),
    };
    if !text.contains(misleads) {
        return text.into();
    }
    let escape = |c: char| match c {
        '\n' => "\\n".to_owned(),
        _ if misleads(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect::<String>().into()
}

pub type Cell = (Style, String);

pub fn cell(text: impl fmt::Display) -> Cell {
    (style::PLAIN, text.to_string())
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, style: Style, text: &str) {
        self.span(style, text);
        self.0.push('\n');
    }

    /// The later lines of a message are indented, so that none can pass for a line of the report.
    pub fn labelled(&mut self, style: Style, label: &str, message: &str) {
        self.span(style, label);
        let mut lines = message.trim_end().lines();
        self.line(style::PLAIN, &format!(" {}", lines.next().unwrap_or_default()));
        lines.for_each(|line| self.line(style::PLAIN, &format!("    {line}")));
    }

    pub fn span(&mut self, style: Style, text: &str) {
        self.0 += &format!("{style}{}{style:#}", printable(text));
    }

    /// An empty line, unless there is one already or nothing comes before it.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// Columns with nothing in them are left out, and so is a table with no rows.
    pub fn table<const N: usize>(&mut self, heads: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) {
        let mut rows: Vec<_> = rows.into_iter().collect();
        if rows.is_empty() {
            return;
        }
        let used: Vec<_> = (0..N).filter(|at| rows.iter().any(|row| !row[*at].1.is_empty())).collect();
        rows.insert(0, heads.map(|head| (style::FAINT, head.to_owned())));
        let width = |cell: &Cell| printable(&cell.1).chars().count();
        let widths: [usize; N] =
            std::array::from_fn(|at| rows.iter().map(|row| width(&row[at])).fold(0, usize::max));
        self.gap();
        for row in &rows {
            let mut padding = 0;
            for at in &used {
                let (style, text) = &row[*at];
                if !text.is_empty() {
                    self.0 += &" ".repeat(std::mem::take(&mut padding));
                    self.span(*style, text);
                }
                padding += widths[*at] - width(&row[*at]) + 2;
            }
            self.0.push('\n');
        }
        self.gap();
    }

    pub fn coloured(&self) -> &str {
        self.0.strip_suffix('\n').filter(|rest| rest.ends_with('\n')).unwrap_or(&self.0)
    }

    pub fn plain(&self) -> String {
        anstream::adapter::strip_str(self.coloured()).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_text_is_the_same_text_to_a_json_reader() {
        let text = "é\u{1b}[2J\r\u{7f}\u{9b}\u{202e}\u{2066}\n日本";
        assert_eq!(printable(text), r"é\u001b[2J\u000d\u007f\u009b\u202e\u2066\n日本");
        let json = serde_json::to_string(text).unwrap();
        assert_eq!(serde_json::from_str::<String>(&printable(&json)).unwrap(), text);
    }

    #[test]
    fn a_table_is_aligned_without_empty_columns_or_trailing_spaces() {
        let mut page = Page::default();
        let rows = [["long name", "", "", "note"], ["a", "", "1", ""]];
        page.table(["NAME", "UNUSED", "N", "NOTE"], rows.map(|row| row.map(cell)));
        assert_eq!(page.plain(), "NAME       N  NOTE\nlong name     note\na          1\n");
    }
}
