//! What a running recording has seen in its last seconds, as plain values.
//!
//! It follows the spool, so it costs the recorder nothing, and works from any node that sees the
//! trace directory. The live screen shows these values, and `--snapshot-on` watches them.

mod activity;
mod history;
mod kernels;
mod names;
mod readings;
mod view;
mod window;

use std::path::Path;

use anyhow::Result;

pub use self::activity::Activity;
use self::history::History;
pub use self::history::find;
pub use self::kernels::KernelUse;
use self::names::Names;
pub use self::readings::Readings;
pub use self::view::{Gpu, Host, Process, VeThread, View};
pub use self::window::WINDOW;
use self::window::Window;
use crate::clock::Time;
use crate::spool::{self, Events, Follower, Update, codec};

pub struct Recording {
    follower: Follower,
    names: Names,
    window: Window,
    history: Option<History>,
}

impl Recording {
    /// Follows the recording in `directory`. [`Self::excerpt`] needs the history.
    pub fn follow(directory: &Path, with_history: bool) -> Self {
        let follower = Follower::new(&directory.join(spool::FILE_NAME));
        let history = with_history.then(History::default);
        Self { follower, names: Names::default(), window: Window::default(), history }
    }

    /// Reads what is new. Returns false if there is more of it.
    pub fn poll(&mut self) -> Result<bool> {
        let Self { follower, names, window, history } = self;
        let is_current = follower.poll(|update| {
            match update {
                Update::Definitions(mut payload) => {
                    std::iter::from_fn(|| codec::take(&mut payload)).for_each(|it| names.add(it))
                }
                Update::Events(payload) => window.add_block(names, Events::new(payload)),
                Update::ForgetDefinitions => *names = Names::default(),
                Update::ForgetEvents => *window = Window::default(),
            }
            history.iter_mut().for_each(|history| history.add(&update, window.latest));
        })?;
        self.window.trim(self.now());
        Ok(is_current)
    }

    /// The latest moment that the spool tells of.
    fn now(&self) -> Time {
        self.names.clock.max(self.window.latest)
    }

    pub fn host(&self) -> &str {
        &self.names.run.host
    }

    /// Writes an ordinary spool of the last seconds.
    pub fn excerpt(&self, out: impl std::io::Write) -> Result<()> {
        self.history
            .iter()
            .try_fold(out, |mut out, history| history.write(&mut out, self.now()).map(|()| out))?;
        Ok(())
    }
}
