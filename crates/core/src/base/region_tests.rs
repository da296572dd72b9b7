//! Both encodings of a region against a plain vector.

use fastrand::Rng;

use super::access::{RandomAccess, RandomAccessMut};
use super::blocks::Blocks;
use super::budget::Unlimited;
use super::heap::held_bytes;
use super::region::Region;

/// Offsets of one, two and three bytes, each at both ends of its range.
const LENS: [usize; 7] = [128, 256, 257, 5000, 1 << 16, (1 << 16) + 1, 1 << 20];

/// Evenly spread, or crowded into one spot as chosen items would be.
fn offset_below(end: usize, is_crowded: bool, random: &mut Rng) -> usize {
    if is_crowded && random.u8(..8) > 0 {
        end - 1 - random.usize(..end.min(900))
    } else {
        random.usize(..end)
    }
}

#[test]
fn bytes_are_those_of_a_plain_array_until_it_becomes_one() {
    let mut random = Rng::with_seed(31);
    for (len, is_crowded) in LENS.into_iter().flat_map(|len| [(len, false), (len, true)]) {
        let mut region = Region::empty(len as u64, 1).unwrap();
        let mut model = vec![0; len];
        let mut steps = 0;
        while region.as_plain().is_none() {
            steps += 1;
            let offset = offset_below(len - 7, is_crowded, &mut random);
            if steps % 3 == 0 {
                region.set_bits([8 * offset + 5].into_iter());
                model[offset] |= 1 << 5;
            } else {
                let word = random.u64(..) & 0xffff << random.u8(..56);
                region.update(offset, |bytes| *bytes = word.to_le_bytes());
                model[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
            }
            let probe = offset_below(len - 7, is_crowded, &mut random);
            assert_eq!(region.load::<8>(probe), model[probe..probe + 8]);
            assert_eq!(region.has_bits([8 * probe + 5].into_iter()), model[probe] & 1 << 5 != 0);
            if steps % 97 == 1 {
                let next = model[probe..].iter().position(|&byte| byte != 0).map(|it| probe + it);
                assert_eq!(region.next_nonzero(probe), next);
                assert!(held_bytes(&region) < len as u64 + 32);
                region = Region::from(Box::from(&model[..])).shrunk(1);
                assert!(*region.to_plain() == model);
            }
            region.make_room(&Unlimited).unwrap();
        }
        assert!(steps > len.min(4096) / 16 && *region.to_plain() == model, "{len}: {steps}");
    }
}

#[test]
fn units_are_those_of_a_plain_array_until_it_becomes_one() {
    let mut random = Rng::with_seed(32);
    for (unit, units) in [(1, 300), (2, 100), (4, 12_000), (8, 9000), (168, 600), (1960, 500)] {
        let mut region = Region::empty((unit * units) as u64, unit).unwrap();
        let mut model = vec![0; unit * units];
        let mut steps = 0;
        while region.as_plain().is_none() {
            steps += 1;
            let offset = unit * random.usize(..units);
            let start = region.open(offset);
            let within = random.usize(..unit);
            model[offset + within] = random.u8(..);
            region.opened()[start + within] = model[offset + within];
            let probe = unit * random.usize(..units);
            assert_eq!(region.unit(probe, unit), &model[probe..probe + unit]);
            if steps % 29 == 1 {
                region = Region::from(Box::from(&*region.to_plain())).shrunk(unit);
            }
            region.settle();
        }
        assert!(steps > 20 && *region.to_plain() == model, "{unit}: {steps}");
    }
}

#[test]
fn writes_that_never_ask_for_room_do_not_lengthen_the_list_for_ever() {
    let mut region = Region::empty(1 << 20, 1).unwrap();
    (0..3000).for_each(|offset| region.update(offset * 300, |[byte]| *byte = 1));
    assert!(region.as_plain().is_some());
}

#[test]
fn blocks_in_two_pieces_shrink_and_expand_to_the_same_bytes() {
    let len = 64 * 333;
    let mut model = vec![0; len];
    (0..len).step_by(61).chain([len - 1]).for_each(|offset| model[offset] = 7);
    let mut blocks = Blocks::copy_of(&model).unwrap();
    assert!(blocks.plain_pieces().is_some_and(|[_, second]| !second.is_empty()));
    blocks.shrink();
    assert!(blocks.plain_pieces().is_none() && *blocks.read(0..len) == model);
    for index in 0..30 {
        blocks.make_room(&Unlimited).unwrap();
        blocks.update_block(index, |block| block.fill(1));
        model[64 * index..][..64].fill(1);
    }
    assert!(blocks.plain_pieces().is_some_and(|pieces| pieces.concat() == model));
}
