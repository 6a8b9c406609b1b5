//! What a pass is doing: a live line per release on a terminal, and plain lines elsewhere.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::{Error, Global, global::LogFormat, output};
use crate::{
    config::{Config, ReleaseId},
    report::{Page, printable, style},
    sync::{Progress, Services, Settings},
};

/// The progress bars. Anything else that writes to standard error must suspend them while it does.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub struct Display(Arc<Lines>);

struct Lines {
    format: LogFormat,
    bars: Mutex<HashMap<ReleaseId, ProgressBar>>,
    /// The last wait that was printed for each release.
    waits: Mutex<HashMap<ReleaseId, String>>,
}

/// Services whose passes show their progress.
pub fn services(global: &Global, config: &Config) -> Result<(Arc<Services>, Display), Error> {
    let lines =
        Arc::new(Lines { format: global.log_format, bars: Mutex::default(), waits: Mutex::default() });
    let display = Display(lines.clone());
    let progress = Arc::new(move |release: &ReleaseId, progress: Progress| lines.show(release, &progress));
    Ok((Services::new(Settings { progress, ..global.settings()? }, config), display))
}

impl Display {
    /// Removes the progress bars before the result is printed.
    pub fn clear(&self) {
        self.0.bars.lock().drain().for_each(|(_, bar)| bar.finish_and_clear());
    }
}

impl Lines {
    fn show(&self, release: &ReleaseId, progress: &Progress) {
        if self.format == LogFormat::Text && !BARS.is_hidden() {
            return self.draw(release, progress);
        }
        let line = match progress {
            Progress::Done(step) => step.to_string(),
            Progress::Waiting(what) => {
                if self.waits.lock().insert(release.clone(), (*what).to_owned()).as_deref() == Some(what) {
                    return;
                }
                format!("waiting {what}")
            }
            Progress::Finished(outcome) => outcome.phase().to_string(),
            Progress::Planned { .. } | Progress::StateChange(..) => return,
        };
        if self.format == LogFormat::Json {
            return tracing::info!(%release, "{line}");
        }
        let mut page = Page::default();
        page.labelled(style::FAINT, &format!("{release}:"), &line);
        output::to_stderr(&page);
    }

    fn draw(&self, release: &ReleaseId, progress: &Progress) {
        let mut bars = self.bars.lock();
        match progress {
            Progress::Planned { steps: 0 } | Progress::StateChange(..) => {}
            Progress::Planned { steps } => bar(&mut bars, release).inc_length(*steps as u64),
            Progress::Done(step) => {
                let bar = bar(&mut bars, release);
                bar.inc(1);
                // Deletes are decided later than the plan.
                bar.set_length(bar.length().unwrap_or_default().max(bar.position()));
                bar.set_message(printable(&step.to_string()).into_owned());
            }
            Progress::Waiting(what) => {
                bar(&mut bars, release).set_message(format!("waiting {}", printable(what)))
            }
            Progress::Finished(_) => {
                if let Some(bar) = bars.remove(release) {
                    bar.finish_and_clear();
                    BARS.remove(&bar);
                }
            }
        }
    }
}

fn bar<'a>(bars: &'a mut HashMap<ReleaseId, ProgressBar>, release: &ReleaseId) -> &'a ProgressBar {
    bars.entry(release.clone()).or_insert_with(|| {
        let style = ProgressStyle::with_template(
            "{spinner:.cyan} {prefix:.bold} {pos}/{len} {elapsed:.dim} {wide_msg}",
        );
        let bar = BARS
            .add(ProgressBar::new(0))
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(100));
        bar.with_prefix(release.to_string()).with_finish(ProgressFinish::AndClear)
    })
}
