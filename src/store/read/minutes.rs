//! Minutes, joined into periods.

const MINUTE: i64 = 60_000;
/// A quiet cluster has minutes with no request, which are no break.
const MAX_PAUSE: i64 = 5 * MINUTE;

/// The start and end of each, in order.
#[derive(Clone, Debug, Default)]
pub struct Periods(Vec<(i64, i64)>);

impl Periods {
    pub fn extend(&mut self, minutes: impl IntoIterator<Item = i64>) {
        self.0.extend(minutes.into_iter().map(|minute| (minute, minute.saturating_add(MINUTE))));
        self.0.sort();
        self.0.dedup_by(|later, earlier| {
            let continues = later.0.saturating_sub(earlier.1) <= MAX_PAUSE;
            if continues {
                earlier.1 = earlier.1.max(later.1);
            }
            continues
        });
        self.0.shrink_to_fit();
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_minute_joins_its_neighbours() {
        let mut periods = Periods::default();
        let mut add = |minutes: &[i64]| -> Vec<_> {
            periods.extend(minutes.iter().map(|minute| minute * MINUTE));
            periods.iter().map(|(since, until)| (since / MINUTE, until / MINUTE)).collect()
        };
        assert_eq!(add(&[30, 0, 1, 10]), [(0, 2), (10, 11), (30, 31)]);
        assert_eq!(add(&[5, 30]), [(0, 11), (30, 31)]);
    }
}
