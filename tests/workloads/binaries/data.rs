// As data.c, for slices, vectors and boxes.
#[repr(C)]
pub struct Particle {
    x: f64,
    unused: [f64; 7],
    vx: f64,
}

pub struct Link {
    value: u64,
    next: Option<Box<Link>>,
}

// in_slice = data::Particle: x; data::Particle: vx
#[no_mangle]
#[inline(never)]
pub fn in_slice(particles: &mut [Particle]) {
    for particle in particles.iter_mut() {
        particle.x += particle.vx;
    }
}

// in_fixed_count = data::Particle: x; data::Particle: vx
#[no_mangle]
#[inline(never)]
pub fn in_fixed_count(particles: &mut [Particle; 1024]) {
    for particle in particles.iter_mut() {
        particle.x += particle.vx;
    }
}

// in_vector = Vec<data::Particle>: pointer; Vec<data::Particle>: len; data::Particle: vx
#[no_mangle]
#[inline(never)]
pub fn in_vector(particles: &Vec<Particle>, index: usize) -> f64 {
    particles[index].vx
}

// in_boxes ~ !data::Link: value; !data::Link: next; Box<data::Link>: next
#[no_mangle]
#[inline(never)]
pub fn in_boxes(mut link: &Link) -> u64 {
    let mut sum = link.value;
    while let Some(next) = &link.next {
        link = next;
        sum ^= link.value;
    }
    sum
}

// captured ~ !data::captured::{closure_env#0}: particle.vx; data::Particle: vx;
//     f64: closure.particle.vx; f64: read.particle.vx; f64: particle.vx
#[no_mangle]
#[inline(never)]
pub fn captured(particle: Particle) -> f64 {
    let closure = || particle.vx;
    let read = std::hint::black_box(&closure);
    read()
}
