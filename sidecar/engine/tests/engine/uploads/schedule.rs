//! When a range goes up.

use super::*;

#[test]
fn a_range_goes_up_once_three_hours_after_its_end_whatever_the_window_and_however_often_it_was_flushed() {
    for settings in [Settings::default(), window(0), window(60), window(6000)] {
        let (rig, mut bucket) = uploading(&settings);
        for minute in (0..300).step_by(20).chain([299]) {
            live(&rig, minute);
            rig.engine.flush().unwrap();
            bucket.drain(&rig);
        }
        assert_eq!((bucket.hours(), backlog(&rig).lag), (vec![], None));
        let has_late = rig.verdict("late", histogram(T0 + 119 * MINUTE, 3)).is_none();
        live(&rig, 300);
        bucket.take_all(&rig).unwrap();
        assert_eq!(bucket.blocks.len(), usize::from(!has_late), "the head still has a part of the range");
        live(&rig, 310);
        bucket.drain(&rig);
        assert_eq!((bucket.hours(), bucket.dump()), (vec![0], before(&rig, 2)));
    }
}

#[test]
fn late_samples_that_never_stop_follow_in_one_block_an_hour_also_across_restarts() {
    let (mut rig, mut bucket) = uploading(&Settings::default());
    live(&rig, 0);
    let mut arrivals = Vec::new();
    for minute in 290..=500 {
        live(&rig, minute);
        rig.engine.maintain().unwrap();
        // So the head always has a part of the range.
        rig.write(&[("late", float(T0 + minute, 1.0))]);
        bucket.take_all(&rig).unwrap();
        arrivals.resize(bucket.hours().iter().filter(|&&hour| hour == 0).count(), minute);
        if minute == 340 {
            restart(&mut rig, SimFs::power_loss, Some("bucket"), &Settings::default());
        }
    }
    assert!((300..=310).contains(&arrivals[0]), "{arrivals:?}");
    assert_eq!(arrivals, [0, 60, 120, 180].map(|pause| arrivals[0] + pause));
    for minute in [600, 620] {
        live(&rig, minute);
        bucket.drain(&rig);
    }
    assert_eq!(bucket.dump(), before(&rig, 6));
}

#[test]
fn a_sample_from_the_future_closes_no_range() {
    let (rig, mut bucket) = uploading(&settings(|settings| settings.max_future_skew = Duration::from_hours(48)));
    rig.write(&[("up", float(T0, 1.0)), ("ahead", float(T0 + 24 * HOUR, 1.0))]);
    rig.engine.flush().unwrap();
    bucket.drain(&rig);
    assert_eq!(bucket.hours(), [0; 0]);
}
