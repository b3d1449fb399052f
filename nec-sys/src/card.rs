//! Cards, as `/dev` and sysfs show them.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

/// The driver cuts a list, at a whole id, before it reaches a page.
const LIST_LIMIT: usize = 4096;

/// What decides a card's counters and sensors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generation {
    /// VE1 and VE2, which are alike in both.
    Ve1,
    /// VE3.
    Ve3,
}

/// One card, which need not be online.
#[derive(Debug)]
pub struct Card {
    /// The N of `/dev/veslotN`, by which users know the card. Its device number may differ.
    pub node: u32,
    /// Its daemon's socket.
    pub socket: PathBuf,
    sysfs: PathBuf,
}

/// The live threads of a card, by their host thread ids.
#[derive(Debug, Default, PartialEq)]
pub struct TaskList {
    /// Sorted.
    pub tids: Vec<u32>,
    /// Whether there are threads outside the reader's pid namespace.
    pub has_hidden: bool,
    /// Whether the list is so long that the driver may have cut it.
    pub may_be_cut: bool,
}

impl Card {
    /// The cards under `root`, which is `/` on a host, by node number.
    pub fn all(root: &Path) -> Vec<Self> {
        let slots = fs::read_dir(root.join("dev")).into_iter().flatten().flatten();
        let card = |slot: fs::DirEntry| {
            let node = slot.file_name().to_str()?.strip_prefix("veslot")?.parse().ok()?;
            let socket = root.join(format!("var/opt/nec/ve/veos/veos{node}.sock"));
            Some(Self { node, socket, sysfs: sysfs_directory(root, &slot.path())? })
        };
        let mut cards: Vec<_> = slots.filter_map(card).collect();
        cards.sort_by_key(|card| card.node);
        cards
    }

    /// The content of one of its sysfs files.
    pub fn attribute<T: FromStr>(&self, name: &str) -> Option<T> {
        fs::read_to_string(self.sysfs.join(name)).ok()?.trim().parse().ok()
    }

    /// Whether its operating system runs.
    pub fn is_online(&self) -> bool {
        self.attribute("os_state") == Some(0)
    }

    /// Old drivers have no `ve_arch_class`, and know no VE3.
    pub fn generation(&self) -> Generation {
        let is_ve3 = self.attribute::<String>("ve_arch_class").is_some_and(|class| class == "ve3");
        if is_ve3 { Generation::Ve3 } else { Generation::Ve1 }
    }

    /// The core clock in Hz.
    pub fn clock(&self) -> Option<f64> {
        self.attribute::<u32>("clock_chip").filter(|&mhz| mhz > 0).map(|mhz| f64::from(mhz) * 1e6)
    }

    /// Watts, as NEC's veperf reckons them: two measured rails, and 5 W for the rest.
    pub fn power(&self, generation: Generation) -> Option<f64> {
        let rails = match generation {
            Generation::Ve1 => [(8, 12), (9, 13)],
            Generation::Ve3 => [(36, 41), (37, 42)],
        };
        let sensor =
            |number| self.attribute::<i64>(&format!("sensor_{number}")).map(|value| value as f64);
        let watts = rails.map(|(microvolts, milliamperes)| {
            Some(sensor(microvolts)? * sensor(milliamperes)? / 1e9)
        });
        Some(watts[0]? + watts[1]? + 5.0)
    }

    /// The hottest sensor, in degrees Celsius. It is not known which sensors of a VE3 those are.
    pub fn temperature(&self, generation: Generation) -> Option<f64> {
        let sensors = (14..=28).filter(|_| generation == Generation::Ve1);
        let read = |number| self.attribute::<i64>(&format!("sensor_{number}"));
        sensors.filter_map(read).max().map(|microdegrees| microdegrees as f64 / 1e6)
    }

    /// Its threads, of all users.
    pub fn tasks(&self) -> io::Result<TaskList> {
        let all = fs::read(self.sysfs.join("task_id_all"))?;
        Ok(parse_tasks(&all, &fs::read(self.sysfs.join("task_id_dead")).unwrap_or_default()))
    }
}

/// By the device's number, or where `/dev` holds no real device, by the link's target.
fn sysfs_directory(root: &Path, slot: &Path) -> Option<PathBuf> {
    let device = fs::metadata(slot).ok().filter(|file| file.file_type().is_char_device());
    let by_number = device.map(|device| {
        let (major, minor) = (libc::major(device.rdev()), libc::minor(device.rdev()));
        root.join(format!("sys/dev/char/{major}:{minor}"))
    });
    let by_name = || Some(root.join("sys/class/ve").join(fs::read_link(slot).ok()?.file_name()?));
    by_number.filter(|directory| directory.is_dir()).or_else(by_name)
}

fn parse_tasks(all: &[u8], dead: &[u8]) -> TaskList {
    let ids = |text: &[u8]| {
        let words = text.split(u8::is_ascii_whitespace);
        let mut ids: Vec<u32> =
            words.filter_map(|id| str::from_utf8(id).ok()?.parse().ok()).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    };
    let (mut tids, dead) = (ids(all), ids(dead));
    let has_hidden = tids.first() == Some(&0);
    tids.retain(|tid| *tid != 0 && dead.binary_search(tid).is_err());
    TaskList { tids, has_hidden, may_be_cut: all.len() + "1234567 \n".len() >= LIST_LIMIT }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dead_and_hidden_threads_are_left_out() {
        let list = TaskList { tids: vec![7, 456], has_hidden: true, may_be_cut: false };
        assert_eq!(parse_tasks(b"456 0 123 7 \n", b"123 \n"), list);
        assert_eq!(parse_tasks(b" \n", b" \n"), TaskList::default());
        assert!(parse_tasks(("1000000 ".repeat(511) + "\n").as_bytes(), b"").may_be_cut);
    }

    #[test]
    fn any_text_gives_a_sorted_list() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..1000 {
            let text: Vec<u8> =
                (0..60).map(|_| *rng.choice(b"0123456789  -\n\xff").unwrap()).collect();
            assert!(parse_tasks(&text, &text[..20]).tids.is_sorted_by(|a, b| 0 < *a && a < b));
        }
    }
}
