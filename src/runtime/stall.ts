export { untilStalled } from './deadline.js';
