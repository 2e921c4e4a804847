// Lays graphs out off the page's own thread.
import { layOut } from './layout.js';

onmessage = ({ data }) => postMessage(layOut(data));
