//! Kubernetes quantities on integers, in the scheduler's units: millicores for `cpu`, whole units otherwise.

use super::TextMap;

pub type Resources = TextMap<i64>;

/// A quota's name for a resource, without its prefix.
fn counted(resource: &str) -> &str {
    ["requests.", "limits."].iter().find_map(|prefix| resource.strip_prefix(prefix)).unwrap_or(resource)
}

fn is_cpu(resource: &str) -> bool {
    counted(resource) == "cpu"
}

/// Whether it is counted by a device plugin or driver, and not by the kubelet itself.
pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && (!resource.contains("kubernetes.io/") || resource.starts_with("deviceclass."))
}

/// Reads a quantity, rounding up as the scheduler does. `None` if it is not one.
pub fn parse(resource: &str, text: &str) -> Option<i64> {
    let unsigned = text.trim().strip_prefix('+').unwrap_or(text.trim());
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
        return None;
    }
    let (twos, tens): (u32, i32) = match suffix {
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" | "M" | "G" | "T" | "P" | "E" => (0, 3 + 3 * "kMGTPE".find(suffix)? as i32),
        "Ki" | "Mi" | "Gi" | "Ti" | "Pi" | "Ei" => (10 + 5 * "KiMiGiTiPiEi".find(suffix)? as u32, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let fraction = fraction.get(..18).unwrap_or(fraction);
    let digits = whole.bytes().chain(fraction.bytes());
    let scaled = digits.fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    let scaled = scaled.saturating_mul(1 << twos);
    let tens = tens - fraction.len() as i32 + if is_cpu(resource) { 3 } else { 0 };
    let power = 10u128.saturating_pow(tens.unsigned_abs());
    let amount = if tens >= 0 { scaled.saturating_mul(power) } else { scaled.div_ceil(power) };
    Some(i64::try_from(amount).unwrap_or(i64::MAX))
}

/// Reads a quantity in thousandths, whatever it counts.
pub fn parse_milli(text: &str) -> Option<i64> {
    parse("cpu", text)
}

/// Writes thousandths in the largest unit that is exact: `80Gi`, `25G`, `500m`.
pub fn display_milli(milli: i64) -> String {
    const UNITS: [(&str, i64); 6] =
        [("Ti", 1 << 40), ("Gi", 1 << 30), ("G", 1_000_000_000), ("Mi", 1 << 20), ("M", 1_000_000), ("Ki", 1 << 10)];
    match UNITS.iter().find(|(_, size)| milli != 0 && milli % (size * 1000) == 0) {
        Some((unit, size)) => format!("{}{unit}", milli / (size * 1000)),
        None => display("cpu", milli),
    }
}

/// Writes an amount as a person would: `500m`, `4`, `1.5Gi`.
pub fn display(resource: &str, amount: i64) -> String {
    let is_bytes = counted(resource) == "memory" || resource.ends_with("storage") || resource.contains("hugepages-");
    let unit = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)].into_iter().find(|(_, shift)| amount >> shift > 0);
    match unit {
        _ if is_cpu(resource) && amount % 1000 != 0 => format!("{amount}m"),
        _ if is_cpu(resource) => (amount / 1000).to_string(),
        Some((name, shift)) if is_bytes => {
            format!("{}{name}", (amount as f64 / (1u64 << shift) as f64 * 100.0).round() / 100.0)
        }
        _ => amount.to_string(),
    }
}

/// As a person would write it, unless that would round it.
pub fn exactly(resource: &str, amount: i64) -> String {
    let shown = display(resource, amount);
    match amount % (1 << 20) {
        _ if parse(resource, &shown) == Some(amount) => shown,
        0 => format!("{}Mi", amount >> 20),
        _ => amount.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read_exactly() {
        for (text, milli) in
            [("1", 1000), ("0.1", 100), ("250m", 250), (".5", 500), ("1e-3", 1), ("1500u", 2), ("+2.", 2000)]
        {
            assert_eq!(parse("cpu", text), Some(milli), "{text}");
        }
        for (text, bytes) in [
            ("1Ki", 1024),
            ("1.5Gi", 3 << 29),
            ("129e6", 129_000_000),
            ("1E", 10i64.pow(18)),
            ("100m", 1),
            ("9Ei", i64::MAX),
        ] {
            assert_eq!(parse("memory", text), Some(bytes), "{text}");
        }
        for text in ["", "Gi", "1GB", "1.2.3", "1e", "-1", "1 Gi", "é"] {
            assert_eq!(parse("memory", text), None, "{text}");
        }
        assert_eq!(display("memory", 3 << 29), "1.5Gi");
        assert_eq!(display("cpu", 2500), "2500m");
    }

    #[test]
    fn seeded_amounts_read_back_and_noise_never_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let milli = random.i64(0..1 << 40);
            assert_eq!(parse("cpu", &display("cpu", milli)), Some(milli));
            assert_eq!(parse("cpu", &format!("{}.{:03}", milli / 1000, milli % 1000)), Some(milli));
            let noise: String = (0..random.usize(..50))
                .filter_map(|_| random.choice("0199..eE-+KiMé".chars().collect::<Vec<_>>()))
                .collect();
            assert!(parse("memory", &noise).is_none_or(|amount| amount >= 0));
        }
    }
}
